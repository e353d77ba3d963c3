"""One design on all cores or all blocks: the same bits as one team gives, and no wait that a member misses."""

import logging
import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import threads

import rrae_gpu as rg
from rrae_gpu import device
from rrae_gpu.kernels import cpu, crew
from rrae_gpu.solvers import direct
from rrae_gpu.solvers.multigrid import launching, layout
from rrae_gpu.solvers.multigrid.solver import Multigrid
from rrae_gpu.solvers.multigrid.workspace import plan
from rrae_gpu.topopt import simp

PART = {
    "loads": {"lift": {"x": "right", "y": "top", "angle": 60, "case": "up"}},
    "regions": {"a": {"x": [2, 3], "y": [1, 2]}},
}


def designed(elements, iterations=3, volumes=0.5, **options):
    part = rg.cantilever(elements, **PART)
    return rg.optimize(part, volumes, max_iterations=iterations, **{"device": "cpu"} | options)


@pytest.fixture
def crews(monkeypatch):
    """Cuts even tiny grids into parts. Call it with the size of the crew, and perhaps another executor."""
    for key in (("cpu", 2), ("cpu", 3)):
        tiny = replace(layout.TUNINGS[key], fewest_shared=0, part_size=32, most_factor_work=0)
        monkeypatch.setitem(layout.TUNINGS, key, tiny)
    monkeypatch.setattr(direct, "solve_direct", lambda *_: pytest.fail("the kernel stalled"))
    usual = cpu.launch_crews

    def use(members, launch=usual):
        monkeypatch.setattr(cpu, "crew_size", lambda *_: members)
        monkeypatch.setattr(
            cpu, "launch_crews", lambda entry, *a: (launch if entry.__name__ == "optimize_design" else usual)(entry, *a)
        )

    return use


@given(st.integers(1, 10**5), st.integers(1, 5000), st.integers(1, 140))
def test_the_members_share_all_of_a_grid_once(packs, part_size, members):
    fields = crew.cut(16 * packs, part_size)
    levels = np.array([[fields[at] for at in range(crew.CREW.size)]] * 2)
    tables = crew.shared(levels, members, np.array([0]))[0, :-1, 0]
    for edges, length in (
        ([(crew.start(own), crew.end(own)) for own in tables], 16 * packs),
        ([(crew.row_start(own, 77), crew.row_end(own, 77)) for own in tables], 77),
    ):
        taken = [(start, end) for start, end in edges if start < end]
        assert [start for start, _ in taken] + [length] == [0] + [end for _, end in taken]


@pytest.mark.parametrize("options", [{}, {"projection": True, "projection_period": 2, "filter_radius": 2.5}])
@pytest.mark.parametrize("elements", [(47, 30), (13, 9, 7)])
def test_a_crew_of_any_size_gives_the_same_bits(crews, elements, options):
    found = []
    for members in (1, 2, 3, 5):
        crews(members)
        found.append(designed(elements, 6, **options))
    for other in found[1:]:
        np.testing.assert_array_equal(other.density, found[0].density)
        np.testing.assert_array_equal(other.displacement, found[0].displacement)
    np.testing.assert_allclose(
        found[0].density, designed(elements, 6, solver="sparse-cg", **options).density, atol=1e-4
    )


def test_crews_of_teams_on_real_threads(crews):
    crews(1)
    expected = designed((9, 7), 2).density
    crews(2, threads.launch_crews)
    np.testing.assert_allclose(designed((9, 7), 2).density, expected, atol=1e-5)


@pytest.mark.parametrize("elements", [(12, 9), (4, 3, 3)])
def test_generated_cuda_crews_give_the_same_bits_in_any_order_size_and_memory(
    crews, generated_kernel, monkeypatch, elements
):
    found = []
    monkeypatch.setattr(Multigrid, "group_size", lambda *_: 2)  # so that two crews work side by side
    for members, downward, capacity in ((1, None, 0), (2, False, 0), (3, True, 10**5)):
        crews(members, partial(generated_kernel(len(elements)), downward=downward))
        monkeypatch.setattr(cpu, "near_capacity", lambda capacity=capacity: capacity)
        found.append(designed(elements, 2, volumes=[0.4, 0.6], projection=True).density)
    np.testing.assert_array_equal(found[1], found[2])
    np.testing.assert_allclose(found[1], found[0], atol=1e-5)


def test_idle_cores_join_the_last_design(monkeypatch):
    monkeypatch.setattr(device, "cpu_threads", lambda: 4)
    together, first_is_done, seen = threading.Barrier(2), threading.Event(), []

    def job(is_last):
        together.wait()
        seen.append(cpu.crew_size(100, 1))
        together.wait()
        while is_last and device.spare_cores() < 4 and not first_is_done.wait(0.01):
            pass
        return cpu.crew_size(100, 1)

    timer = threading.Timer(10, first_is_done.set)
    timer.start()
    assert (device.map_on_cores(job, [False, True])[1], seen) == (4, [2, 2])
    timer.cancel()


@pytest.mark.parametrize("volumes", [0.5, [0.4, 0.6]])
def test_several_blocks_give_one_blocks_design(cupy, monkeypatch, volumes):
    monkeypatch.setattr(launching, "faults", {})
    found = designed((260, 130), volumes=volumes, device="cuda")
    assert not any(launching.faults.values())
    assert len({kernel for kernel, mode in launching.faults if mode.is_crew}) == 2  # both were tested, and so used
    np.testing.assert_allclose(found.density, designed((260, 130), volumes=volumes).density, atol=1e-4)


def test_shared_memory_is_used_where_it_fits_and_passes_its_test(stand_in, monkeypatch, caplog):
    cuda, asked = sys.modules["rrae_gpu.kernels.cuda"], []
    usual = cuda.launch

    def last_launch(capacity, is_broken=False):
        def launch(*arguments):
            asked.append(arguments[-1])
            if not (is_broken and arguments[-1]):
                usual(*arguments)

        monkeypatch.setattr(launching, "faults", {})
        monkeypatch.setattr(cuda, "launch", launch)
        monkeypatch.setattr(cuda, "near_capacity", lambda: capacity)
        assert rg.check(rg.mbb_beam(), np.ones((80, 80)), device="cuda").ok
        return asked[-1]

    needed = last_launch(99 * 1024 - 6400)  # what most consumer GPUs have
    assert needed > 0
    assert (last_launch(needed), last_launch(needed - 1), last_launch(needed, is_broken=True)) == (needed, 0, 0)
    assert caplog.text.count("shared memory failed its self-test") == 1


def test_the_self_tests_example_fits_the_smallest_shared_memory():
    assert layout.near_bytes(plan(launching.EXAMPLE_SHAPES[2], 1, "cuda")[0]) <= 64 * 1024 - 6400


@pytest.mark.parametrize("error", [None, RuntimeError("too many blocks in cooperative launch")])
def test_a_gpu_whose_crew_fails_its_test_goes_on_with_one_block(stand_in, monkeypatch, caplog, error):
    def broken(*_):
        if error:
            raise error

    monkeypatch.setattr(launching, "faults", {})
    monkeypatch.setattr(sys.modules["rrae_gpu.kernels.cuda"], "launch_crews", broken)
    with caplog.at_level(logging.WARNING):
        found = designed((170, 100), device="cuda")
    assert caplog.text.count("global memory failed its self-test") == 2
    np.testing.assert_allclose(found.density, designed((170, 100)).density, atol=1e-4)


@given(st.floats(1e-5, 3))
def test_launches_stay_short(seconds_each):
    budget = 1
    for _ in range(5):
        budget = simp.next_budget(budget, budget * seconds_each)
        assert budget == 1 or budget * seconds_each <= simp.STEADY.seconds * (1 + 1e-9)
    assert budget == simp.MOST_PER_LAUNCH or (budget + 1) * seconds_each > 0.999 * simp.STEADY.seconds


def test_the_gpu_goes_on_while_designs_are_stored_and_an_error_there_comes_back(stand_in):
    may_go_on, stored = threading.Event(), []
    with device.in_background(lambda item: stored.append(may_go_on.wait(10) and item)) as queue:
        queue(1), queue(2)
        assert stored == []
        may_go_on.set()
    assert stored == [1, 2]
    with pytest.raises(ZeroDivisionError), device.in_background(lambda item: 1 / item) as queue:
        queue(0)
