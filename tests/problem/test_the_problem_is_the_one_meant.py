"""No slip of the keyboard, and no trip through a file, turns a problem into another one."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rrae_gpu as rg
from rrae_gpu.config_files import configs_from_json, configs_to_json, read_run_config, sealed_toml


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("--set loads.Force.y=middle", "did you mean 'force'"),
        ("--set supports.rollers.x=5", "did you mean 'roller'"),
        ("--set supports.rollers.x=5 --set supports.rollers.y=0", "did you mean 'roller'"),
        ("--set loads.tip.y=3", "the choices are force"),
        ("--set regions.hole.circle=[4,3,1] --set loads.forse.angle=3", "did you mean 'force'"),
    ],
)
def test_a_misspelt_name_is_refused_with_the_nearest(cli, changes, cause):
    outcome = cli(f"optimize --elements 12x6 {changes} --out a.npy")
    assert (outcome.code, cause in outcome.err, "whole table" in outcome.err) == (2, True, True)


@pytest.mark.parametrize("text", ['[loads.Force]\nx = 3\ny = "top"', "[supports.rollers]\nx = 5"])
def test_a_misspelt_table_of_a_preset_is_refused(text):
    with pytest.raises(rg.InputError, match="did you mean"):
        rg.read_config(tomllib.loads(f'problem = "mbb"\n{text}'))


@pytest.mark.parametrize("changes", ['--set loads.force2={y="top"}', "--set loads.lift.x=6 --set loads.lift.y=top"])
def test_a_load_can_be_added_on_purpose(cli, changes):
    found = cli(f"optimize --elements 12x6 {changes} --out a.npy --json").json
    assert found["problem"].endswith(("force, force2)", "force, lift)"))


def test_one_preset_is_not_laid_over_another():
    with pytest.raises(rg.InputError, match="only one of the two"):
        rg.optimize(rg.mbb_beam((12, 6)), settings={"problem": "cantilever"})


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".mat", ".png"])
def test_our_files_carry_their_problem(cli, suffix):
    made = cli(f"optimize --problem cantilever --elements 24x8 --set loads.force.angle=-70 --out c{suffix} --json")
    assert cli(f"export c{suffix} --out d.npz").code == cli("export d.npz --out d.dxf").code == 0
    for name in (f"c{suffix}", "d.npz"):
        assert cli(f"check {name} --json").result["compliance"] == pytest.approx(made.result["compliance"], rel=1e-9)
    assert "Problem: cantilever, 24x8" in cli(f"check c{suffix}").out
    assert "cantilever" in cli(f"optimize --start c{suffix} --out e.npy --json").json["problem"]
    other = cli(f"check c{suffix} --problem mbb")
    assert "Problem: mbb" in other.out
    assert "made for another problem" in other.err


def test_each_design_of_a_file_carries_its_own_problem(tmp_path, run):
    made = rg.optimize([rg.mbb_beam((12, 6)), rg.cantilever((12, 6))], 0.5)
    np.testing.assert_allclose(rg.check(None, rg.save(made, tmp_path / "a.npz").out).compliance, made.compliance)
    swept = rg.sweep({"problem": "cantilever", "domain": {"elements": [8, 4]}}, tmp_path / "run", train=False)
    np.testing.assert_allclose(rg.check(None, swept.path / "designs.h5").compliance, swept.columns["compliance"])


def test_figures_travel_only_with_their_own_design_and_problem(cli):
    cli("sweep --problem cantilever --elements 8x4 --set sweep.train=3 --no-train --out run")
    np.savez("edited.npz", **np.load(rg.export(None, "run/designs.h5", "a.npz").out), crisp=np.ones((23, 4, 8)))
    assert cli("export run/designs.h5 --problem mbb --out b.npz").code == 0
    assert cli("export edited.npz --variable crisp --out c.npz").code == 0
    assert ["compliance" in np.load(name) for name in ("a.npz", "b.npz", "c.npz")] == [True, False, False]
    assert "made for another problem" in cli("import a.npz --problem mbb --out other").err
    with pytest.raises(rg.InputError, match=r"can be written as \.npy"):
        rg.save(rg.check(None, "a.npz").pick(0), "moved.csv", "displacement")


def test_a_users_own_files_may_have_a_runs_names(cli):
    Path("config.toml").write_text('problem = "cantilever"')
    rg.export(None, np.ones((4, 8)), "designs.h5")
    assert "cantilever" in cli("check designs.h5 --config config.toml").out


def test_a_carried_problem_reads_no_other_file(tmp_path):
    text = configs_to_json([rg.read_config({"regions": {"r": {"mask": ["#."]}}})]).replace('["#."]', '"secret.png"')
    np.savez(tmp_path / "a.npz", density=np.ones((80, 80)), rrae_gpu_config=np.array(text.encode()))
    with pytest.raises(rg.InputError, match="mask: Input should be"):
        rg.check(None, tmp_path / "a.npz")


def test_a_finer_grid_is_the_same_part(configs):
    coarse = rg.read_config(configs / "bridge.toml")
    fine = rg.read_config(configs / "bridge.toml", {"domain.elements": "320x80"})
    assert fine.problem.domain.size == coarse.problem.domain.size
    assert fine.differences(coarse) == ["domain.element_size", "domain.elements"]
    with pytest.raises(rg.InputError, match="other proportions"):
        rg.read_config(configs / "bridge.toml", {"domain.elements": "320x40"})
    assert rg.read_config(configs / "cantilever.toml", {"domain.elements": "30x10"}).problem.domain.size == (30, 10)


def test_a_load_over_void_is_refused_or_said():
    problem = rg.cantilever(
        (30, 10), loads={"force": {"x": [0, 30], "y": "top"}}, regions={"cut": {"x": [20, 30], "y": [5, 10]}}
    )
    with pytest.raises(rg.InputError, match=r"32% of loads\.force lies over void"):
        rg.check(problem, np.ones((10, 30)))
    found = rg.check(problem, np.ones((10, 30)), settings={"loads.force.over_void": "skip"})
    assert "the rest carries the whole force" in found.notes[0]
    stored_by_version_1 = rg.read_config(problem).given() | {"format_version": 1}
    assert rg.check(stored_by_version_1, np.ones((10, 30))).compliance == found.compliance


@pytest.mark.parametrize(
    ("across", "notes"), [(60, []), (61, ["supports.roller lies between nodes at x = 30.5, so it acts at 31"])]
)
def test_a_support_that_snaps_is_said(across, notes):
    problem = rg.mbb_beam((across, 10), supports={"roller": {"x": "middle"}})
    assert rg.check(problem, np.ones((10, across))).notes == notes


def test_a_load_along_a_presets_whole_edge_survives_a_run(tmp_path):
    problem = rg.mbb_beam((12, 6), loads={"force": {"x": None, "y": "top"}})
    rg.sweep(problem, tmp_path, settings={"sweep.train": 3, "sweep.test": 0}, train=False)
    run = rg.load(tmp_path)
    np.testing.assert_allclose(rg.check(run, run.designs["density"]).compliance, run.columns["compliance"])
    assert run.config.problem.mesh.loaded.sum() == 13


NUMBERS = st.floats(0, 6) | st.integers(0, 6)
NAMES = st.sampled_from(["force", "roller", "wall", "symmetry"]) | st.text(st.characters(codec="utf-8"), max_size=5)


def extents(*edges):
    place = NUMBERS | st.sampled_from([*edges, "middle", "MIDDLE"])
    return st.none() | place | st.tuples(place, place)


def table(**entries):
    return st.fixed_dictionaries({}, optional=entries)


def placed(**entries):
    return table(x=extents("left", "right"), y=extents("bottom", "top"), **entries) | st.just({"region": "r"})


CONFIGS = st.fixed_dictionaries(
    {
        "domain": table(elements=st.just([8, 6]), element_size=st.floats(1, 3), units=st.text(max_size=3)),
        "regions": st.fixed_dictionaries(
            {"r": st.sampled_from([{"circle": [3, 3, 1.5]}, {"mask": ["#.", ".."], "fill": "Solid"}, {"x": [1, 2]}])}
        ),
    },
    optional={
        "problem": st.sampled_from(["mbb", "Cantilever", "custom"]),
        "supports": st.dictionaries(NAMES, placed(fix=st.sampled_from(["x", "Y", "xy"])), max_size=2),
        "loads": st.dictionaries(NAMES, placed(angle=st.floats(-180, 180), case=NAMES), max_size=2),
        "optimizer": table(projection=st.booleans(), volume_fraction=st.floats(0.1, 1)),
        "qoi": table(exclusion_radius=st.none() | NUMBERS, line=st.none() | st.just([[0, 0], [4, 5]])),
        "sweep": table(vary=st.just({"optimizer": {"move_limit": [0.1, 0.3]}, "regions.r.circle.2": [1, 2]})),
        "model": table(steps=st.none() | st.integers(1, 9), field_rank=st.sampled_from(["auto", 3])),
    },
)


@settings(max_examples=150)
@given(CONFIGS)
def test_any_config_survives_being_written_and_read(tmp_path_factory, tables):
    try:
        config = rg.read_config(tables)
    except rg.InputError:
        assume(False)
    folder = tmp_path_factory.getbasetemp()
    (folder / "config.toml").write_bytes(sealed_toml(config))
    copies = [
        read_run_config(folder),
        rg.Config.from_tables(config.plain()),  # as on its way to a Dask worker
        rg.read_config(tomllib.loads(tomli_w.dumps(config.plain()))),
        configs_from_json(configs_to_json([rg.read_config(), config]))[1],
        config.changed({"material.penalty": 3.0}),
    ]
    for copy in copies:
        assert copy.model_dump() == config.model_dump()
        assert copy.problem.case_names == config.problem.case_names


def test_a_key_that_is_set_is_no_longer_swept(cli):
    Path("a.toml").write_text('[sweep.vary]\n"optimizer.volume_fraction" = [0.4, 0.6]\n"loads.force.x" = [0, 6]')
    assert cli("sweep a.toml --no-train --elements 12x6 --set loads.force.x=3 --set sweep.train=3").code == 0
    run = rg.load("runs/a")
    assert (list(run.config.sweep.vary), run.config.value("loads.force.x")) == (["optimizer.volume_fraction"], 3)


def test_a_problem_is_laid_on_its_grid_once(monkeypatch):
    from rrae_gpu.problem import definition

    laid, lay = [], definition.lay
    monkeypatch.setattr(definition, "lay", lambda problem, **options: laid.append(problem) or lay(problem, **options))
    problems = [rg.cantilever((8, 4), loads={"force": {"angle": -10 * n - 5}}) for n in range(12)]
    rg.check(problems, rg.optimize(problems, 0.5, device="cpu").density, device="cpu")
    rg.optimize(problems[0], [0.3, 0.4], device="cpu")
    assert len(laid) == 12
