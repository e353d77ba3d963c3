"""An asymmetric part must come back the right way round through every format, as other programs read it."""

import h5py
import meshio
import numpy as np
import pytest
import scipy.io
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import rrae_gpu as rg
from rrae_gpu.cad.making import Shape

CONFIG = {"problem": "cantilever", "domain": {"elements": [12, 8, 6], "element_size": 2}}
PART = np.zeros((6, 8, 12))
PART[:, 5:] = 1  # a slab along the bottom
PART[4:, :5, :3] = 1  # a post at the left, in front
CENTRE = (216 * np.array([6, 1.5, 3]) + 30 * np.array([1.5, 5.5, 5])) / 246 * 2


@pytest.mark.parametrize("suffix", ["npy", "npz", "h5", "mat"])
def test_arrays(tmp_path, suffix):
    path = tmp_path / f"part.{suffix}"
    rg.export(CONFIG, PART, path)
    readers = {"npy": lambda own: {"density": np.load(own)}, "npz": np.load, "h5": h5py.File, "mat": scipy.io.loadmat}
    np.testing.assert_array_equal(readers[suffix](path)["density"], PART)
    found = rg.check(CONFIG if suffix == "npy" else None, path)
    assert found.compliance == pytest.approx(rg.check(CONFIG, PART).compliance) and found.density.shape == PART.shape
    rg.export(CONFIG, stack := np.stack([PART, PART[::-1]]), path, overwrite=True)
    np.testing.assert_array_equal(rg.check(CONFIG, path).density[:, :, :7], stack[:, :, :7])


@pytest.mark.parametrize("suffix", ["vtu", "vtk"])
def test_vtk(tmp_path, suffix):
    rg.export(CONFIG, PART, tmp_path / f"part.{suffix}")
    mesh = meshio.read(tmp_path / f"part.{suffix}")
    corners, density = mesh.points[mesh.cells_dict["hexahedron"]], mesh.cell_data["density"][0].ravel()
    np.testing.assert_allclose(np.average(corners.mean(axis=1), 0, density), CENTRE)
    np.testing.assert_allclose(np.linalg.det(corners[:, [1, 3, 4]] - corners[:, :1]), 8)
    assert mesh.point_data["displacement"][(mesh.points[:, 0] == 24) & (mesh.points[:, 1] == 0), 1].max() < 0


def test_stl(tmp_path, cli):
    made = rg.export(CONFIG, PART, tmp_path / "part.stl").outcomes[0].as_made
    mesh = trimesh.load_mesh(tmp_path / "part.stl")
    assert mesh.is_volume and mesh.volume == pytest.approx(246 * 8, rel=0.02) == made.volume
    np.testing.assert_allclose(mesh.center_mass, CENTRE, atol=0.1)
    again = cli("check part.stl --problem cantilever --elements 12x8x6 --set domain.element_size=2 --json").result
    assert again["as_made"]["peak_stress"] == pytest.approx(made.peak_stress, rel=1e-6)


def test_a_picture_shows_the_post_at_the_left_and_hides_it_behind_a_wall(tmp_path):
    def drawn(density):
        rg.export(CONFIG, density, tmp_path / "part.png", overwrite=True)
        return np.array(Image.open(tmp_path / "part.png").convert("L"))

    rows, columns = np.nonzero(drawn(PART) != drawn(PART * (np.arange(8) >= 5)[:, None]))
    assert rows.min() < 0.25 * len(drawn(PART)) and columns.mean() < 0.35 * drawn(PART).shape[1]
    wall, hidden = np.zeros(PART.shape), np.zeros(PART.shape)
    wall[4:], hidden[1, 5:7, 2:5] = 1, 1
    np.testing.assert_array_equal(drawn(wall + hidden), drawn(wall))


@settings(max_examples=12)
@given(st.integers(0, 999), st.floats(0, 1.5), st.sampled_from([1e-3, 1, 300]))
def test_any_design_gives_a_watertight_file(tmp_path_factory, seed, blur, size):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=PART.shape), blur)
    hole = {"circle": [6 * size, 4 * size, 1.5 * size], "axis": "z", "wall": size}
    config = rg.read_config(CONFIG | {"regions": {"hole": hole}}, {"domain.element_size": size})
    Shape.of(config, (0.6 + noise / noise.std()).clip(0, 1)).write(path := tmp_path_factory.mktemp("stl") / "part.stl")
    corners = trimesh.load_mesh(path, process=False).triangles.reshape(-1, 3)
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    assert trimesh.Trimesh(vertices, faces.reshape(-1, 3), process=False).is_volume


def wedge():
    """Far from the origin, and different along each axis."""
    corners = np.array([(0, 0, 0), (24, 0, 0), (0, 12, 0), (24, 5, 0), (0, 0, 8), (24, 0, 6), (0, 12, 8), (24, 5, 6)])
    return trimesh.convex.convex_hull(np.add(corners, (100, -50, 7)))


@pytest.mark.parametrize("habit", ["binary", "text", "inside out", "shuffled"])
def test_an_stl_is_the_design_space_however_it_was_saved(tmp_path, habit):
    mesh = wedge()
    faces = {"inside out": mesh.faces[:, ::-1], "shuffled": np.vstack([mesh.faces[:3, ::-1], mesh.faces[3:]])}
    saved = trimesh.Trimesh(mesh.vertices, faces.get(habit, mesh.faces), process=False)
    saved.export(tmp_path / "SPACE.STL", "stl_ascii" if habit == "text" else "stl")
    (tmp_path / "part.toml").write_text('problem = "cantilever"\n[domain]\noutline = "SPACE.STL"\nelement_size = 1')
    problem = rg.read_config(tmp_path / "part.toml").problem
    centres = np.stack(np.broadcast_arrays(*problem.grid.centres()), axis=-1)
    heights = ((centres[..., None, :] - mesh.triangles[:, 0]) * mesh.face_normals).sum(-1).max(-1)
    np.testing.assert_array_equal(problem.domain.outside()[abs(heights) > 1e-6], (heights > 0)[abs(heights) > 1e-6])


def test_a_part_keeps_to_its_stl_space_and_regions_and_its_file_carries_them(tmp_path):
    wedge().export(tmp_path / "space.stl")
    trimesh.creation.icosphere(2, 2).apply_translation((108, -46, 11)).export(tmp_path / "ball.stl")
    tables = {"problem": "cantilever", "domain": {"outline": str(tmp_path / "space.stl"), "element_size": 1}}
    tables["regions"] = {"ball": {"outline": str(tmp_path / "ball.stl")}, "dent": {"sphere": [116, -50, 7, 2]}}
    tables["loads"] = {"force": {"z": [7, 12]}}
    found = rg.save(rg.optimize(tables, 0.35, projection=True), tmp_path / "part.stl")
    part, space = trimesh.load_mesh(tmp_path / "part.stl"), wedge()
    assert found.ok, found.reason
    assert ((part.vertices[:, None] - space.triangles[:, 0]) * space.face_normals).sum(-1).max() < 0.02
    for centre in ((108, -46, 11), (116, -50, 7)):
        assert np.linalg.norm(part.vertices - centre, axis=1).min() > 1.9
    rg.save(found, tmp_path / "part.npz")
    (tmp_path / "space.stl").unlink()
    assert rg.check(None, tmp_path / "part.npz").compliance == pytest.approx(found.compliance, rel=1e-6)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("optimize --elements 8x4x2 --out a.dxf", "for 2D only"),
        ("optimize --elements 8x4x2 --out a.csv", "for 2D only"),
        ("optimize --elements 8x4x2 --set domain.thickness=2", "for 2D only"),
        ("optimize --elements 8x4x2 --set manufacturing.min_radius=2", "for 2D only"),
        ("sweep --elements 8x4x2 --set sweep.problems=random", "for 2D only"),
        ("sweep --elements 8x4x2 --set model.recipe=paper", "for 2D only"),
        ("optimize --elements 8x4 --set loads.force.z=1", "is for 3D"),
        ("optimize --elements 400x400x400", "31,000,000"),
        ("optimize --problem cantilever --elements 8x4x2 --set supports.wall.fix=xy", "slide in z"),
        ("check open.stl --problem mbb --elements 8x4x2", "not a closed surface"),
        ("check empty.stl --problem mbb --elements 8x4x2", "empty.stl"),
        ("check open.stl --problem mbb --elements 8x4", "from a .dxf file"),
    ],
)
def test_what_cannot_be_done_is_named(cli, tmp_path, command, message):
    trimesh.Trimesh(wedge().vertices, wedge().faces[1:]).export(tmp_path / "open.stl")
    (tmp_path / "empty.stl").touch()
    found = cli(command + " --out a.npz" * (command.startswith("optimize") and "--out" not in command))
    assert found.code == 2 and message in " ".join(found.err.split())


@pytest.mark.parametrize("scale", [1, 0.001])
def test_the_rounding_of_an_stl_loads_no_second_layer_of_nodes(tmp_path, scale):
    trimesh.creation.box(bounds=np.array([(0, 0, 0), (40, 20, 12)]) * scale).export(tmp_path / "box.stl")
    tables = {"domain": {"outline": str(tmp_path / "box.stl"), "element_size": 2 * scale}}
    tables |= {"supports": {"wall": {"x": "left"}}, "loads": {"end": {"x": "right"}}}
    assert rg.read_config(tables).problem.mesh.loaded.sum() == 11 * 7
