"""Files as other programs and people really save them give the right values, or a message that names the cause."""

from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
import tifffile
import torch
from PIL import Image

import rrae_gpu as rg
from rrae_gpu.formats.reading import read_array

L = np.array([[1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 0.2], [1, 1, 1, 1, 1, 1]])
STACK = np.stack([L, L[::-1], 0.6 * L])
TARGET = ("target",)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (np.float32(1 - L), {}),
        (np.float64(1 - L), {}),
        (np.float32(255 - 255 * L), {}),
        (np.int32(np.round(255 - 255 * L)), {}),
        (np.int32(np.round(65535 - 65535 * L)), {}),
        (np.uint16(np.round(65535 * L)), {"photometric": "miniswhite"}),
        (np.uint8(np.round(255 * L)), {"photometric": "miniswhite", "compression": "lzw"}),
        (np.uint8(np.round(255 - 255 * np.dstack([L] * 3))), {"photometric": "rgb"}),
        (np.uint8(np.round(255 - 255 * np.stack([L] * 3))), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.uint8(np.round(255 * np.dstack([0 * L] * 3 + [L]))), {"photometric": "rgb"}),
    ],
)
def test_black_is_solid_in_every_kind_of_tiff(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "l.tif", pixels, **options)
    np.testing.assert_allclose(read_array(rg.File(tmp_path / "l.tif")), L, atol=0.003)


@pytest.mark.parametrize("mode", ["1", "P"])
def test_a_tiff_of_bits_or_with_a_palette(tmp_path, mode):
    Image.fromarray(np.uint8(255 * (L < 0.5))).convert(mode).save(tmp_path / "l.tiff")
    np.testing.assert_array_equal(read_array(rg.File(tmp_path / "l.tiff")), L > 0.5)


def test_the_pages_of_a_tiff_are_a_stack(tmp_path):
    first, *others = (Image.fromarray(np.float32(1 - np.kron(page, np.ones((3, 3))))) for page in STACK)
    first.save(tmp_path / "l.tif", save_all=True, append_images=others)
    np.testing.assert_allclose(read_array(rg.File(tmp_path / "l.tif"), L.shape), STACK, atol=1e-6)


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
@pytest.mark.parametrize(
    ("flat", "order", "designs"),
    [
        (L.reshape(-1, 1), "rows", L[None]),
        (L.ravel("F"), "columns", L[None]),
        (STACK.reshape(3, -1), "rows", STACK),
        (STACK.swapaxes(1, 2).reshape(3, -1).T, "columns", STACK),
    ],
)
def test_flat_designs_need_their_grid_and_order(cli, suffix, flat, order, designs):
    np.save("a.npy", flat)
    np.savetxt("a.csv", flat, delimiter=",")
    assert "--order" in cli(f"check a{suffix} --elements 6x4").err
    assert cli(f"export a{suffix} --elements 6x4 --order {order} --out b.npy").code == 0
    np.testing.assert_array_equal(np.load("b.npy").reshape(designs.shape), designs)


@pytest.mark.parametrize("shape", [(12,), (12, 1), (1, 12), (5, 1200)])
def test_a_flat_design_is_never_taken_for_a_thin_part(shape):
    with pytest.raises(rg.InputError, match="looks like flat lists"):
        rg.check(None, np.ones(shape))


def test_matlabs_flat_designs_run_down_columns(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"x": L.ravel("F")[:, None]})
    np.testing.assert_array_equal(read_array(rg.File(tmp_path / "a.mat"), L.shape), L)


@pytest.mark.parametrize("stack", [STACK[:, None], STACK[..., None]])
def test_a_stack_may_have_a_channel(cli, stack):
    np.save("a.npy", stack)
    volumes = [record["volume_fraction"] for record in cli("check a.npy --json").json["results"]]
    assert volumes == pytest.approx(STACK.mean((1, 2)))
    assert rg.analyze(rg.mbb_beam((6, 4)), torch.tensor(stack)).volume_fraction.tolist() == pytest.approx(volumes)


def test_sparse_arrays(tmp_path):
    matrix = scipy.sparse.csc_array(L)
    scipy.io.savemat(tmp_path / "old.mat", {"x": matrix})
    scipy.sparse.save_npz(tmp_path / "scipy.npz", matrix)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file.create_group("x").attrs["MATLAB_sparse"] = np.uint64(4)
        file["x"].update(data=matrix.data, ir=np.uint64(matrix.indices), jc=np.uint64(matrix.indptr))
    for name in ("old.mat", "new.mat", "scipy.npz"):
        np.testing.assert_array_equal(read_array(rg.File(tmp_path / name)), L)


@pytest.mark.parametrize("density", [2 * L - 1, 255 * L, 100 * L])
def test_densities_on_another_scale_are_refused(density):
    with pytest.raises(rg.InputError, match="densities run from 0 to 1"):
        rg.analyze(rg.mbb_beam((6, 4)), density)


@pytest.mark.parametrize(
    ("text", "shape", "values"),
    [
        ("1\n2\n3", (), [1, 2, 3]),
        ("1,2,3", (), [1, 2, 3]),
        ("Part;Target;Remark\n;N mm;\na;40,5;checked\nb;50;", (), [40.5, 50]),
        ("compliance\n0\n1\n2", (), [0, 1, 2]),
        (",compliance\n0,40\n1,50\n2,60", (), [40, 50, 60]),
        ("1,2,3\n4,5,7", (2, 3), [[1, 2, 3], [4, 5, 7]]),
        ("1,2,3\n4,5,7\n8,8,8", (2, 3), [[4, 5, 7], [8, 8, 8]]),
        ("0,5\n1,6\n2,8", None, [[0, 5], [1, 6], [2, 8]]),
        (",0,1\n0,0.5,1\n1,1,0", None, [[0.5, 1], [1, 0]]),
        ('Volume,0.4\n"1,200.5",3,45%', (3,), [1200.5, 3, 0.45]),
        ("1.200,5;3;0,5", (3,), [1200.5, 3, 0.5]),
    ],
)
def test_no_row_or_column_of_values_is_dropped(tmp_path, text, shape, values):
    (tmp_path / "a.csv").write_text(text)
    assert read_array(rg.File(tmp_path / "a.csv"), shape, TARGET).tolist() == values


@pytest.mark.parametrize(
    ("text", "shape", "cause"),
    [
        ("#DIV/0!\n40\n50", (), "row 1, column 1: '#DIV/0!'"),
        ("n/a\n40\n50", (), "row 1, column 1"),
        ("about 4.5\n40\n50", (), "row 1, column 1"),
        ('c\n40\n""\n50', (), "row 3: the cell is empty"),
        ("4O\n40\n50", (), "row 1, column 1"),
        ("#N/A,#N/A,1\n1,1,1", None, "row 1, column 1"),
        ("40\n50\nTotal,90", (), "row 1, column 2|'Total'"),
        ("1,2,3\n4,5,7", (3,), "row 1 counts up"),
    ],
)
def test_an_unclear_row_is_named(tmp_path, text, shape, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(rg.InputError, match=cause):
        read_array(rg.File(tmp_path / "a.csv"), shape, TARGET)


def test_a_designs_numbered_rows_and_columns_are_dropped(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.c_[1:5, L], "%g", ",", header="0,1,2,3,4,5,6", comments="")
    np.savetxt(tmp_path / "b.csv", L, "%g", ",", header="1,2,3,4,5,6", comments="")
    for name in ("a.csv", "b.csv"):
        np.testing.assert_array_equal(read_array(rg.File(tmp_path / name)), L)


def angles(path):
    found = rg.check(rg.cantilever((6, 4)), np.stack([L, L]), parameters=path)
    return [config.value("loads.force.angle") for config in found.configs]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,angle\na,-45\nb,-60\nTotal,-105", "row 4: 'Total'"),
        ("angle,magnitude\n#DIV/0!,1\n-60,1", "row 2, column 'angle'"),
        ("angle\n#DIV/0!\n-60", "row 2, column 'angle'"),
        ("angle\n-45\nangle\n-60", "same header in rows 1 and 3"),
        ("angle,name\n-45,a,7\n-60,b", "row 2 has 3 cells"),
    ],
)
def test_an_unclear_row_of_a_table_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(rg.InputError, match=cause):
        angles(tmp_path / "a.csv")


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-16-le", ",")])
def test_excels_encodings(tmp_path, encoding, separator):
    text = "Prüfer|Müller\r\n\r\nName|Angle (°)\r\nTräger|-45\r\nÖse|-60\r\n"
    (tmp_path / "a.txt").write_bytes(text.replace("|", separator).encode(encoding))
    assert angles(tmp_path / "a.txt") == [-45, -60]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    table = workbook(
        tmp_path / "a.xlsx", notes=[["See the next sheet"]], runs=[["Title"], [], ["Angle"], [-45], [-60.0]]
    )
    assert angles(table) == [-45, -60]
    designs = workbook(tmp_path / "b.xlsx", one=L.tolist(), two=L[::-1].tolist())
    np.testing.assert_array_equal(read_array(rg.File(designs, "Two")), L[::-1])
    with pytest.raises(rg.InputError, match="--variable"):
        read_array(rg.File(designs))
    with pytest.raises(rg.InputError, match="'#DIV/0!'"):
        read_array(rg.File(workbook(tmp_path / "c.xlsx", one=[[40], ["#DIV/0!"], [50]])), (), TARGET)


def test_a_load_of_any_name_goes_to_matlab_and_back(cli):
    name = "荷重 with a name that is a good deal longer than MATLAB allows one to be"
    text = f'[domain]\nelements = [12, 6]\n[supports.wall]\nx = 0\n[loads."{name}"]\nx = 12\ny = 3\nmagnitude = 2\n'
    Path("a.toml").write_text(f'{text}[sweep.vary]\n"loads.{name}.magnitude" = [1, 3]', "utf-8")
    made = rg.save(rg.optimize("a.toml", settings={f"loads.{name}.magnitude": 3}), "a.mat")
    assert cli("check a.mat --config a.toml --json").result["compliance"] == pytest.approx(made.compliance)


def test_a_first_value_is_never_a_unit_and_radians_are_converted(tmp_path):
    (tmp_path / "a.csv").write_text("Angle (rad)\n2\n-1")
    assert angles(tmp_path / "a.csv") == pytest.approx(np.degrees([2, -1]))


def test_a_picture_with_an_unclear_white_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "twelve.tif", np.uint16(np.round(4095 * (1 - L))))
    tifffile.imwrite(tmp_path / "unclear.tif", 1.2 * (1 - L))
    np.testing.assert_allclose(read_array(rg.File(tmp_path / "twelve.tif")), L, atol=1e-3)
    with pytest.raises(rg.InputError, match="white is unclear"):
        read_array(rg.File(tmp_path / "unclear.tif"))


def test_a_checks_file_keeps_the_design_and_its_picture_is_no_design(cli):
    rg.export(rg.cantilever((6, 4)), L, "a.npz")
    assert cli("check a.npz --out a.npz --overwrite").code == cli("check a.npz --out stress.png").code == 0
    np.testing.assert_array_equal(np.load("a.npz")["density"], L)
    assert "picture of stress" in cli("check stress.png").err
