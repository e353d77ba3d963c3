import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rrae_gpu as rg
from rrae_gpu.property_models.curve_files import CurveOptions
from rrae_gpu.property_models.networks import pack, padding_for
from rrae_gpu.property_models.skeletons import skeleton_nodes, stiffness_and_strength
from rrae_gpu.property_models.table import read_training_table
from rrae_gpu.solvers.backend import Backend


def bilinear(modulus, strength, hardening=0.05, sign=1, points=200):
    """The nominal curve of a true one whose 0.2% offset strength is `strength`."""
    knee = strength - 0.002 * modulus * hardening / (1 - hardening)
    true_strain = np.linspace(0, 3 * strength / modulus + 0.004, points)
    true_stress = np.minimum(modulus * true_strain, knee + hardening * (modulus * true_strain - knee))
    strain = np.expm1(sign * true_strain)
    return strain, sign * true_stress / (1 + strain)


@given(st.floats(50, 2e5), st.floats(0.002, 0.05), st.floats(0, 0.2), st.sampled_from([1, -1]))
def test_a_bilinear_curve_is_recovered(modulus, yield_strain, hardening, sign):
    found = rg.reduce_curve(*bilinear(modulus, modulus * yield_strain, hardening, sign))
    assert found == pytest.approx((modulus, modulus * yield_strain), rel=5e-3)


def test_a_curve_that_never_yields_gets_a_message():
    strain = np.linspace(0, 0.01, 30)
    with pytest.raises(rg.InputError, match="never yields"):
        rg.reduce_curve(strain, 2200 * strain)


def test_nodes_are_sorted_upward_then_across_and_padded_by_five_percent():
    packed, _ = pack([np.array([[5.0, 2], [9, 1], [3, 2]])], 4)
    assert packed[0].tolist() == [[9, 1], [3, 2], [5, 2], [0, 0]]
    assert padding_for([np.zeros((100, 2)), np.zeros((3, 2))]) == 105


def test_the_nodes_of_a_t_are_its_three_ends_and_its_joint():
    density = np.zeros((30, 41))
    density[4:7, 2:39] = density[4:28, 19:22] = 1
    nodes = skeleton_nodes(rg.mbb_beam((41, 30)), density)
    expected = np.array([[2, 24.5], [39, 24.5], [20.5, 24.5], [20.5, 2]])
    assert len(nodes) == 4
    assert np.linalg.norm(nodes[:, None] - expected, axis=-1).min(0).max() < 3


def test_stiffness_and_first_yield_of_a_bar():
    bar = rg.read_config(
        {
            "problem": "cantilever",
            "domain": {"elements": [20, 4], "element_size": 2.0, "thickness": 3.0},
            "material": {"youngs_modulus": 2200, "poisson_ratio": 0.0, "yield_stress": 28},
            "loads": {"force": {"y": [0, 8], "angle": 0, "magnitude": 50}},
        }
    )
    found = stiffness_and_strength([bar.problem], np.ones((1, 4, 20)), Backend("cpu", "multigrid"))
    np.testing.assert_allclose(found, [[2200 * 24 / 40, 28 * 24]], rtol=1e-5)


def write_table(path, count=160):
    random, lines = np.random.default_rng(0), ["name,Wall thickness (mm),cells,nodes,stiffness,strength"]
    for number in range(count):
        wall, cells = random.uniform(1, 2), random.integers(4, 21)
        nodes = "; ".join(f"{x:.3f} {y:.3f}" for x, y in random.uniform(0, 30, (cells, 2)))
        lines.append(f"s{number},{wall},{cells},{nodes},{300 * wall + 10 * cells},{4 * wall**2}")
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("tables") / "lattices.csv")


@pytest.fixture(scope="module")
def models(table):
    return rg.properties(table)


def test_all_four_models_are_scored_logged_and_reused(cli, table, models):
    outcome = cli("properties {} --json", table)
    scores = {record["model"]: record for record in outcome.json["results"]}
    assert "Training" not in outcome.err
    assert list(scores) == ["mlp-1", "mlp-2", "mlp-3", "pooled"]
    assert outcome.json["split"] == {"train": 128, "validation": 16, "test": 16}
    assert min(scores["mlp-1"]["r2"].values()) > 0.98 > scores["mlp-2"]["r2"]["strength"]
    events = EventAccumulator(str(models.folder / "tensorboard")).Reload()
    assert "properties/parity" in events.Tags()["images"]
    assert "Parity plots" in (models.folder / "report.html").read_text(encoding="utf-8")


def test_saved_models_predict_for_a_new_table(cli, table, models):
    Path("new.csv").write_text("Nodes;CELLS;wall_thickness\n0,5 1 | 2 3 | 4 5 | 6 7 | 8 9;5;1,5")
    found = cli("properties {} --predict new.csv --model mlp-1 --json", table).result
    assert (found["stiffness"], found["strength"]) == pytest.approx((500, 9), rel=0.05)
    assert found["stiffness"] == models.predict(parameters=[[1.5, 5]], nodes=[np.ones((5, 2))], model="mlp-1").stiffness


def test_the_pooled_model_ignores_order_and_padding(models):
    random = np.random.default_rng(1)
    nodes, long = random.uniform(0, 30, (12, 2)), random.uniform(0, 30, (300, 2))
    alone = models.predict(parameters=[[1.5, 12]], nodes=[nodes], model="pooled")
    mixed = models.predict(parameters=[[1.5, 12]] * 2, nodes=[random.permutation(nodes), long], model="pooled")
    assert mixed.stiffness[0] == pytest.approx(alone.stiffness[0], rel=1e-12)
    assert mixed.stiffness[1] != pytest.approx(alone.stiffness[0], rel=1e-6)


@pytest.mark.parametrize("model", ["mlp-2", "mlp-3"])
def test_too_many_nodes_are_refused_and_never_truncated(models, model):
    assert models.predict(parameters=[[1.5, 12]], nodes=[np.ones((21, 2))], model=model).model == [model]
    with pytest.raises(rg.InputError, match="22 nodes, and the padding holds 21"):
        models.predict(parameters=[[1.5, 12]], nodes=[np.ones((22, 2))], model=model)


def test_changed_data_does_not_reuse_old_models(cli, models):
    outcome = cli("properties {} --out {}", write_table(Path("other.csv"), 40), models.folder.path)
    assert outcome.code == 2
    assert "--overwrite" in outcome.err


def test_curves_in_files_and_in_cells(tmp_path):
    strain, stress = bilinear(2200, 28, sign=-1)
    np.savetxt(tmp_path / "a.csv", np.c_[100 * strain, stress], delimiter=",", header="Strain (%),Stress", comments="")
    cells = ",".join(" ".join(map(str, values)) for values in (strain, stress))
    np.savetxt(
        tmp_path / "b.csv", np.c_[100 * strain, stress], delimiter=";", header="Strain;Stress\n(%);N/mm2", comments=""
    )
    tables = [f"size,nodes,curve\n1,0 0 1 1,{name}.csv" for name in "ab"]
    for text in (*tables, f"size,nodes,strain,stress\n1,0 0 1 1,{cells}"):
        (tmp_path / "table.csv").write_text(text)
        np.testing.assert_allclose(
            read_training_table(tmp_path / "table.csv", CurveOptions()).targets, [[2200, 28]], rtol=5e-3
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size,nodes,stiffness\n1,0 0,5", "no column 'strength'"),
        ("size,stiffness,strength\n1,5,6", "no column 'nodes'"),
        ("size,nodes,stiffness,strength\n1,0 0,5,6\n,0 0,5,6", "row 3, column 'size': the cell is empty"),
        ("size,nodes,stiffness,strength\n1,0 0,5,6\n\n2,0 0,5,", "row 4, column 'strength': the cell is empty"),
        ("size,nodes,stiffness,strength\n1,0 0 1,5,6", "row 2, column 'nodes'"),
        ("size,nodes,strain,stress\n1,0 0,0 0.001 0.002,0 1 2", "row 2: the curve never yields"),
        ("size,nodes,stiffness,strength\n1,0 0,5,6", "at least 10"),
    ],
)
def test_a_bad_table_is_named_with_its_row(cli, text, cause):
    Path("table.csv").write_text(text)
    outcome = cli("properties table.csv")
    assert outcome.code == 2
    assert cause in outcome.err


def test_a_run_is_a_source_and_its_models_take_designs(cli, run):
    shutil.copytree(run.path, "run")
    np.save("design.npy", run.designs["density"][12])
    found = cli("properties run --predict design.npy --model mlp-1 --json").result
    assert found["stiffness"] == pytest.approx(1 / run.designs["compliance"][12], rel=0.1)
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "first yield" in page
    assert "Figure 13" in page
    cut = run.designs["density"][12].copy()
    cut[:, 14:17] = 0
    assert "no load path" in rg.properties("run").predict(cut).reason[0]


@pytest.mark.parametrize(("wall", "place", "cause"), [(1.5, 1e4, "check their units"), (3, 10, "outside the trained")])
def test_a_prediction_far_from_the_training_data_is_not_ok(models, wall, place, cause):
    found = models.predict(parameters=[[wall, 12]], nodes=[np.full((12, 2), place)], model="pooled").pick(0)
    assert rg.Fault.EXTRAPOLATED in found.faults
    assert cause in found.reason
