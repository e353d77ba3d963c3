"""Curves with a preload, a toe and noise, in files as test machines write them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rrae_gpu as rg
from rrae_gpu.property_models.curve_files import CurveOptions
from rrae_gpu.property_models.table import read_training_table


def recorded(modulus=70e3, limit=250.0, toe=0.0, preload=0.0, noise=0.0, seed=0, points=1000):
    """Linear up to `limit`, then hardening. `toe`, `preload` and `noise` are shares of the limit."""
    stress = np.linspace(0, 1.3 * limit, 5000)
    strain = stress / modulus + 0.02 * (np.maximum(stress - limit, 0) / (0.3 * limit)) ** 1.5
    slack = np.minimum(stress, toe * limit)
    strain += (2 * np.sqrt(slack * toe * limit) - slack) / modulus
    sampled = np.linspace(np.interp(preload * limit, stress, strain), strain[-1], points)
    errors = noise * limit * np.random.default_rng(seed).standard_normal((2, points))
    return sampled - sampled[0] + errors[0] / modulus / 2, np.interp(sampled, strain, stress) + errors[1]


@given(
    st.sampled_from([(200e3, 350), (70e3, 250), (110e3, 900), (2200, 28)]),
    st.floats(0, 0.2),
    st.floats(0, 0.3),
    st.floats(0, 0.005),
    st.integers(0, 999),
)
def test_the_modulus_and_strength_survive_toe_preload_and_noise(material, toe, preload, noise, seed):
    modulus, limit = material
    found = rg.reduce_curve(*recorded(modulus, limit, toe, preload, noise, seed))
    nominal = limit * (1 + 0.3 * 0.1 ** (2 / 3))  # where the hardening law gives 0.2% of strain
    assert found == pytest.approx((modulus, nominal * (1.002 + nominal / modulus)), rel=0.02)


def test_a_curve_without_a_linear_part_gives_its_initial_tangent():
    strain = np.linspace(0, 0.06, 300)
    assert rg.reduce_curve(strain, 50 * (1 - np.exp(-44 * strain)))[0] == pytest.approx(2200, rel=0.01)


def test_the_drop_at_fracture_and_a_negative_first_strain_change_nothing():
    strain, stress = recorded(preload=0.1)
    broken = np.r_[strain[0] - 6e-6, strain[1:], strain[-1] + [1e-5, 2e-5]], np.r_[stress, 100, 3]
    assert rg.reduce_curve(*broken) == pytest.approx(rg.reduce_curve(strain, stress), rel=1e-3)


def test_an_untared_strain_and_a_removed_extensometer_change_nothing():
    strain, stress = recorded()
    assert rg.reduce_curve(np.where(strain < 0.015, strain, 0) + 0.1, stress) == pytest.approx(
        rg.reduce_curve(strain, stress)
    )


@pytest.mark.parametrize("end", [0.6, 0.65, 0.8])
def test_a_foam_yields_before_it_densifies(end):
    strain = np.linspace(0, end, 4000)
    stress = np.minimum(100 * strain, 2.97 + strain) + 1500 * np.maximum(strain - 0.55, 0) ** 2
    assert rg.reduce_curve(-strain, -stress) == pytest.approx((100, 2.9), rel=0.02)


def test_a_brittle_break_is_no_yield():
    strain = np.linspace(0, 0.012, 100)
    with pytest.raises(rg.InputError, match="never yields"):
        rg.reduce_curve(np.r_[strain, 0.0121, 0.0122], np.r_[70e3 * strain, 5, 0])


STRAIN, STRESS = recorded(points=150)


def rows(*columns, style='"{:,.6f}"', separator=","):
    return "\n".join(separator.join(map(style.format, row)) for row in zip(*columns, strict=True))


TIME, BLOCK = np.arange(150.0), 'Specimen ID,"005"\nLength,"50.0",mm\nThickness,"2.0",mm\nWidth,"10.0",mm\n\n'
RESULTS = "Results Table 1\n,Label,Strain at Break,Maximum Load,Tensile stress\n,,(%),(N),(MPa)\n1,a,2,3,4\n\n"
EXPORTS = {
    "every channel, grouped digits": (
        f"{RESULTS}{BLOCK}Time,Extension,Load,Tensile strain (Strain 1),Tensile stress\n(s),(mm),(N),(%),(MPa)\n"
        + rows(TIME, 99 * STRAIN, 20 * STRESS, 100 * STRAIN, STRESS),
        {},
    ),
    "sizes above": (f"{BLOCK}Time,Displacement,Force\n(s),(mm),(kN)\n" + rows(TIME, 50 * STRAIN, STRESS / 50), {}),
    "area above": ("Area,10,mm^2\n\nLoad,Strain 1\n(N),(mm/mm)\n" + rows(10 * STRESS, STRAIN, style="{:.9f}"), {}),
    "inches and pounds": (
        "Area,1,sq. in.\nLength,9,in\nGage length,2,inches\n\nExtension (in),Force (lbs)\n"
        + rows(2 * STRAIN, STRESS * 25.4**2 / 4.4482216, style="{}")
        + "\nEnd of test",
        {},
    ),
    "sizes in columns": (
        "Name,Thickness,Width,Gauge_Length\nUnit,mm,mm,mm\nA,2,10,50\n\nTime,Force,Stroke\nsec,N,mm\n"
        + rows(TIME, 20 * STRESS, 50 * STRAIN),
        {},
    ),
    "sizes with prefixes": (
        "Specimen properties : Diameter,2,mm\nGauge length L0,50,mm\nExtension (mm),Load (N)\n"
        + rows(50 * STRAIN, np.pi * STRESS),
        {},
    ),
    "sizes as options": (
        "Crosshead\tLoad\nmm\tN\n" + rows(25 * STRAIN, 8 * STRESS, style="{:.7f}", separator="\t"),
        {"area": 8, "gauge_length": 25},
    ),
    "german": (
        '"Probe";"7"\n"Dehnung";"Standardkraft"\n"%";"N/mm²"\n'
        + rows(100 * STRAIN, STRESS, style="{:.6f}", separator=";").replace(".", ","),
        {},
    ),
    "units in names": ("Strain_%,Stress_MPa\n" + rows(100 * STRAIN, STRESS), {}),
    "microstrain": ("Strain [µε],Stress [MPa]\n" + rows(1e6 * STRAIN, STRESS), {}),
    "true values": ("True strain,True stress\n" + rows(np.log1p(STRAIN), STRESS * (1 + STRAIN), style="{:.9f}"), {}),
    "named columns": (
        "Ch 1 (mm),Ch 2 (N),Stress\n" + rows(25 * STRAIN, 8 * STRESS, TIME),
        {"strain_column": "ch 1", "load_column": "Ch 2", "area": 8, "gauge_length": 25},
    ),
    "two strains": (
        "Tensile strain (Extension),Tensile strain (Strain 1),Tensile stress\n(%),(%),(MPa)\n"
        + rows(300 * STRAIN, 100 * STRAIN, STRESS),
        {"strain_column": "Tensile strain (Strain 1)"},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_curve(tmp_path, name):
    text, options = EXPORTS[name]
    (tmp_path / "a.csv").write_text(text, "utf-8")
    strain, stress = rg.read_curve(tmp_path / "a.csv", **options)
    np.testing.assert_allclose(strain, STRAIN, atol=1e-7)
    np.testing.assert_allclose(stress, STRESS, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sizes as options", "--gauge-length"),
        ("two strains", "--strain-column"),
        ("named columns", "no column of strain"),
    ],
)
def test_what_an_export_leaves_open_is_asked_for(tmp_path, name, cause):
    (tmp_path / "a.csv").write_text(EXPORTS[name][0], "utf-8")
    with pytest.raises(rg.InputError, match=cause):
        rg.read_curve(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Area,1,mm2\nStrain,Load (MN)", "unit of 'Load \\(MN\\)' is not known"),
        ("Area,1,acres\nStrain,Load", "unit of the area"),
        ("Diameter,10,mm\nWall thickness,1,mm\nStrain,Load", "no clear area"),
        ("Width,10\nThickness,10\nDiameter,5\nStrain,Load", "no clear area"),
    ],
)
def test_an_unclear_unit_or_shape_is_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(f"{text}\n{rows(STRAIN, STRESS)}")
    with pytest.raises(rg.InputError, match=cause):
        rg.read_curve(tmp_path / "a.csv")


def test_the_command_takes_the_options(cli):
    Path("a.csv").write_text(EXPORTS["named columns"][0].replace("Ch ", "Ch"))
    Path("table.csv").write_text("size,nodes,curve\n" + "".join(f"{n},0 0,a.csv\n" for n in range(10)))
    options = "--strain-column Ch1 --load-column Ch2 --gauge-length 25"
    assert "--area" in cli(f"properties table.csv {options}").err
    assert cli(f"properties table.csv {options} --area 8").code == 0
    assert rg.properties("table.properties").stored["parity"]["true"][0][0] == pytest.approx(70e3, rel=1e-3)


def read_table(folder, text):
    (folder / "table.csv").write_text(text)
    return read_training_table(folder / "table.csv", CurveOptions())


def test_curves_in_different_units_are_brought_to_one(tmp_path):
    for name, unit, size in (("a", "MPa", 1), ("b", "ksi", 6.894757)):
        (tmp_path / f"{name}.csv").write_text(f"strain,stress ({unit})\n" + rows(STRAIN, STRESS / size, style="{}"))
    np.testing.assert_allclose(*read_table(tmp_path, "size,nodes,curve\n1,0 0,a.csv\n2,0 0,b.csv").targets)


@pytest.mark.parametrize("text", ["0,5\n1,6\n2,8", "x,y\n0,5\n1,6\n2,8", "id;Y (mm);X (mm)\n1;5;0\n2;6;1\n3;8;2"])
def test_a_file_of_nodes_keeps_every_column(tmp_path, text):
    (tmp_path / "n.csv").write_text(text)
    (nodes,) = read_table(tmp_path, "size,nodes,stiffness,strength\n1,n.csv,5,6").nodes
    assert nodes.tolist() == [[0, 5], [1, 6], [2, 8]]


def test_a_cell_may_hold_12_000_nodes(tmp_path):
    cell = "; ".join(f"{n}.125 {n % 7}.625" for n in range(12_000))
    assert read_table(tmp_path, f"size,nodes,stiffness,strength\n1,{cell},5,6").nodes[0].shape == (12_000, 2)
