"""Designs come back from every format the same way up, however a program or a person saved them."""

from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import rrae_gpu as rg
from rrae_gpu.formats.reading import read_array

L = np.array([[1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0.2], [1, 1, 1, 1, 1, 1]])


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".mat", ".csv", ".png", ".PNG"])
def test_the_l_survives_a_round_trip(cli, suffix):
    np.save("l.npy", L)
    assert cli(f"export l.npy --out there{suffix}").code == cli(f"export there{suffix} --out back.npy").code == 0
    np.testing.assert_allclose(np.load("back.npy"), L, atol=1e-15)


def test_other_programs_read_the_l_the_right_way_up(tmp_path):
    readers = {
        "npz": lambda path: np.load(path)["density"],
        "h5": lambda path: h5py.File(path)["density"][()],
        "mat": lambda path: scipy.io.loadmat(path)["density"],
        "csv": lambda path: np.loadtxt(path, delimiter=","),
        "png": lambda path: 1 - np.asarray(Image.open(path)) / 255,
    }
    for suffix, read in readers.items():
        rg.export(None, L, tmp_path / f"l.{suffix}")
        np.testing.assert_allclose(read(tmp_path / f"l.{suffix}"), L, atol=1e-15)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_vtk_holds_the_fields_in_place(tmp_path, suffix):
    problem = rg.cantilever((6, 4), domain={"element_size": 2.5})
    found = rg.export(problem, L, tmp_path / f"l{suffix}")
    mesh = meshio.read(tmp_path / f"l{suffix}")
    x, y, _ = mesh.points[mesh.cells_dict["quad"]].mean(1).T
    cells = ((10 - y) // 2.5).astype(int), (x // 2.5).astype(int)
    np.testing.assert_allclose(mesh.cell_data["density"][0].ravel(), L[cells])
    np.testing.assert_allclose(mesh.cell_data["von_mises"][0].ravel(), found.von_mises[cells])
    tip = np.flatnonzero((mesh.points == [15, 0, 0]).all(1))
    assert mesh.point_data["displacement"][tip, 1] == pytest.approx(-found.compliance)


@pytest.mark.parametrize(
    "picture",
    [
        Image.fromarray(np.uint8(255 - 255 * L)).convert("RGB"),
        Image.fromarray(np.uint8(255 - 255 * L)).convert("P"),
        Image.fromarray(np.uint16(np.round(65535 * (1 - L)))),
        Image.fromarray(np.uint8(np.dstack([0 * L, 0 * L, 0 * L, 255 * L]))),
        Image.fromarray(np.uint8(255 - 255 * np.kron(L, np.ones((5, 5))))),
    ],
    ids=["colour", "palette", "16-bit", "transparent", "enlarged"],
)
def test_black_is_solid_in_every_kind_of_png(tmp_path, picture):
    picture.save(tmp_path / "l.png")
    np.testing.assert_allclose(read_array(rg.File(tmp_path / "l.png"), (4, 6)), L, atol=0.004)


@pytest.mark.parametrize("shape", [(4, 6), (5, 5)])
@pytest.mark.parametrize("count", [3, 5])
def test_a_matlab_stack_in_both_formats(tmp_path, shape, count):
    stack = np.random.default_rng(0).random((count, *shape))
    in_matlab = np.moveaxis(stack, 0, -1)
    scipy.io.savemat(tmp_path / "old.mat", {"xPhys": in_matlab, "volfrac": 0.5})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["designs"] = in_matlab.T
    for name in ("old.mat", "new.mat"):
        np.testing.assert_array_equal(read_array(rg.File(tmp_path / name), shape), stack)
        np.testing.assert_array_equal(read_array(rg.File(tmp_path / name)), stack)


def test_a_variable_and_a_stack_axis_can_be_named(cli):
    np.savez("two.npz", first=np.stack([L, L], axis=1), second=np.ones((4, 6)))
    assert "--variable" in cli("check two.npz").err
    found = cli("check two.npz --variable first --stack-axis 1 --problem cantilever --json").json["results"]
    assert [record["volume_fraction"] for record in found] == pytest.approx([L.mean()] * 2)


@given(
    values=arrays(
        float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(0, 99).map(lambda n: n / 100)
    ),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    title=st.sampled_from(["", "Bracket design", "Run 3, final"]),
    mark=st.sampled_from(["", "\ufeff"]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_a_spreadsheets_csv_equals_a_clean_one(tmp_path_factory, values, style, title, mark, line_end):
    separator, decimal = style
    rows = [separator.join(f"{value:g}".replace(".", decimal) for value in row) for row in values]
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    path.write_bytes((mark + line_end.join([title, *rows, separator * 3, ""])).encode())
    np.testing.assert_array_equal(read_array(rg.File(path)), values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,1,1\n1,,1\n1,1,1", "row 2, column 2: the cell is empty"),
        ("1,1,1\n1,1\n1,1,1", "row 2, column 3: the cell is empty"),
        ("1,1,1\n1,#REF!,1", "'#REF!' is not a finite number"),
        ("1,000;1\n1;1", "could mean 1 or 1000"),
        ("", "is empty"),
    ],
)
def test_an_unclear_csv_is_named(cli, text, cause):
    Path("a.csv").write_text(text)
    assert cause in cli("check a.csv").err


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".mat", ".png"])
def test_a_truncated_file_is_named(cli, suffix):
    rg.export(None, np.random.default_rng(0).random((20, 20)), f"a{suffix}")
    content = Path(f"a{suffix}").read_bytes()
    Path(f"a{suffix}").write_bytes(content[: len(content) // 2])
    outcome = cli(f"check a{suffix}")
    assert outcome.code == 2
    assert f"a{suffix}" in outcome.err


def test_the_figures_belong_to_the_file_that_was_written(cli):
    for name in ("a.npy", "a.png"):
        made = cli(f"optimize --elements 30x10 --volume 0.4 --out {name} --json").result
        assert cli(f"check {name} --json").result["compliance"] == pytest.approx(made["compliance"], rel=1e-9)


def test_a_mask_image_is_a_region_and_travels_in_the_config(tmp_path):
    Image.fromarray(np.uint8(255 * np.kron(L > 0, np.ones((6, 6))))).save(tmp_path / "cut.png")
    text = 'problem = "cantilever"\n[domain]\nelements = [12, 8]\n[regions.cut]\nmask = "cut.png"'
    (tmp_path / "part.toml").write_text(text)
    config = rg.read_config(tmp_path / "part.toml")
    (tmp_path / "cut.png").unlink()
    found = rg.check(config.plain(), np.ones((8, 12)))
    np.testing.assert_array_equal(found.density, np.kron(L > 0, np.ones((2, 2))))


def test_import_makes_a_run_that_trains(cli, run):
    designs, order = run.designs, np.arange(12)
    Path("results").mkdir()
    for number in order:
        scipy.io.savemat(f"results/design{number}.mat", {"xPhys": designs["density"][2 * number]})
    rows = [f"design{number};{designs['optimizer.volume_fraction'][2 * number]}".replace(".", ",") for number in order]
    Path("table.csv").write_text("\n".join(["My study", "File;Volume fraction", *rows[::-1]]))
    for name in ("a", "b"):
        assert cli(f"import results --problem mbb --params table.csv --seed 4 --out {name}").code == 0
    imported = rg.load("a").designs
    np.testing.assert_allclose(imported["von_mises"], designs["von_mises"][2 * order], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(imported["optimizer.volume_fraction"], designs["optimizer.volume_fraction"][2 * order])
    assert imported["is_test"].sum() == 2
    np.testing.assert_array_equal(imported["is_test"], rg.load("b").designs["is_test"])
    assert Image.open("a/preview.png").width > 100
    assert "scores" in cli("train a --set model.steps=5 --json").json


def test_import_refuses_transposed_square_designs_unless_they_are_meant(cli):
    np.save("turned.npy", rg.optimize(rg.mbb_beam((20, 20)), [0.3, 0.4]).density.swapaxes(1, 2))
    refused = cli("import turned.npy --problem mbb --out run")
    assert (refused.code, "as stiff when transposed" in refused.err, Path("run").exists()) == (2, True, False)
    assert cli("import turned.npy --problem mbb --out run --as-is").code == 0


@pytest.mark.parametrize(
    "text",
    [
        "Loads.force.angle [deg]\n-45.5\n-60",
        "angle\n-45,5\n-60,0",
        "\ufeffTests of 3 May, rig 2\n\nLoads.Force.Angle (deg);Magnitude\n-45,5;1\n;\n-60;1\n",
        "angle\tmagnitude\n-45.5\t1\n-60\t1",
    ],
)
def test_a_table_of_parameters_as_people_save_it(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    found = rg.check(rg.cantilever((6, 4)), np.stack([L, L]), parameters=tmp_path / "table.csv")
    assert [config.problem.loads["force"].angle for config in found.configs] == [-45.5, -60]


def test_a_parameter_table_may_hold_units_and_remarks(tmp_path):
    table, design = tmp_path / "table.csv", np.ones((2, 4, 8))
    table.write_text("Magnitude,Remarks\n[N],\n1,light\n3,heavy")
    light, heavy = rg.check(None, design, parameters=table).compliance
    assert heavy == pytest.approx(9 * light)
    table.write_text("Magnitude,Remarks\nn/a,lost\n1,light\n3,heavy")
    with pytest.raises(rg.InputError, match="row 2, column 'magnitude'"):
        rg.check(None, design, parameters=table)
