import base64
import http.client
import socket
from functools import partial

import numpy as np
import pytest

import rrae_gpu as rg
from rrae_gpu.explorer import queries
from rrae_gpu.explorer.live import Worker
from rrae_gpu.explorer.server import open_session

httpx = pytest.importorskip("httpx")
VOLUME = "optimizer.volume_fraction"


@pytest.fixture
def client(trained):
    with httpx.Client(base_url=trained.address, trust_env=False, timeout=60) as opened:
        yield opened


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("decode", {"values": {VOLUME: 5}}, 400, "volume_fraction"),
        ("decode", {"values": {VOLUME: None}}, 400, "needs a number"),
        ("decode", {"values": {VOLUME: "much"}}, 422, "valid number"),
        ("optimize", {"values": {"domain.elements.0": 9999}}, 400, "cannot change"),
        ("optimize", {"values": {"regions.hole_1.mask": 1}}, 400, "cannot change"),
        ("optimize", {"values": {"domain.outline": "config.toml"}}, 422, "valid number"),
        ("optimize", {"values": {"regions.hole_1.circle.0": 1}}, 400, "regions.hole_1.circle"),
        ("optimize", {"values": {"limits.compliance": 0}}, 400, "must be above zero"),
        ("optimize", {"values": {}, "case": "none"}, 400, "no load case"),
        ("more", {"job": -1}, 400, "Another page"),
        ("latent", {"values": {}, "point": [0]}, 422, "point"),
        ("drawing", {"values": {}, "density": "AAAA"}, 400, "512"),
        ("drawing", {"values": {}, "density": base64.b64encode(b"\xff" * 2048).decode()}, 400, "finite number"),
        ("download", {"values": {}, "density": "", "extension": "../x"}, 422, "extension"),
        ("inverse", {"values": {}, "qoi": "compliance", "value": -1}, 400, "must be above zero"),
        ("drawing", {"values": {}, "density": "A" * 100_000}, 413, "at most"),
    ],
)
def test_a_bad_request_gets_a_clear_reply_and_the_server_goes_on(client, route, body, status, message):
    reply = client.post(f"/api/{route}", json=body)
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.json()
    assert client.post("/api/latent", json={"values": {}, "point": [0, 0]}).json()["figures"]["compliance"] > 0


def test_foreign_hosts_origins_and_paths_are_refused(client, trained):
    assert client.get("/", headers={"Host": "example.invalid"}).status_code == 403
    assert client.post("/api/latent", json={}, headers={"Origin": "http://example.invalid"}).status_code == 403
    for path in ("/config.toml", "/../app.py", "/session.py", "/views.js", "/docs"):
        connection = http.client.HTTPConnection(trained.address.removeprefix("http://"))
        connection.request("GET", path)
        assert connection.getresponse().status == 404
        connection.close()


def test_what_cannot_be_served_is_named(cli, run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is already in use" in cli(f"explore {{}} --port {port}", run.path).err
    assert "another grid" in cli("explore --elements 20x10 --port 0 --run {}", run.path).err
    assert "1,100,000" in cli("explore --elements 200x100x100 --port 0").err


def formed(session, values):
    worker = Worker()
    answer = worker.start(partial(session.optimized, queries.Setup(values=values)))
    while "job" in answer:
        answer = worker.more(answer["job"])
    return answer


def test_a_live_design_is_that_of_optimize_on_every_path(path):
    problem, values = rg.cantilever((12, 6)), {VOLUME: 0.45, "loads.force.y": 2}
    answer = formed(open_session(problem, None, None, **path), values)
    expected = rg.optimize(problem, settings=values, **path)
    np.testing.assert_array_equal(np.frombuffer(base64.b64decode(answer["density"]), "<f4"), expected.density.ravel())
    assert answer["figures"]["compliance"] == pytest.approx(expected.compliance, rel=1e-9)


def test_a_trained_run_answers_on_cuda(cupy, run):
    sessions = [open_session(run.path, None, None, device, "auto") for device in ("cpu", "cuda")]
    assert sessions[1].backend.device == "cuda"
    query = queries.Latent(values={}, point=(0, 0), compares=True, case="main")
    on_cpu, on_cuda = (Worker().call(partial(session.from_latent, query)) for session in sessions)
    assert on_cuda["surrogate_error"] == pytest.approx(on_cpu["surrogate_error"], rel=0.01)
    assert "network's" in formed(sessions[1], {VOLUME: 0.5})["remark"]["text"]


def test_a_network_starts_only_what_it_has_learned(run, data):
    family = open_session(run.config, run.path, None, "cpu", "auto")
    assert "network's" in formed(family, {VOLUME: 0.5})["remark"]["text"]
    assert "grey" in formed(family, {VOLUME: 0.5, "loads.force.x": 9})["remark"]["text"]
    anything = open_session(rg.cantilever((18, 10)), data / "run-v2-random", None, "cpu", "auto")
    assert "network's" in formed(anything, {"loads.force.x": 9})["remark"]["text"]


def test_new_work_ends_a_running_optimization():
    session, worker = (
        open_session(
            rg.cantilever((30, 20)),
            None,
            {"optimizer.stop_change": 0, "optimizer.max_iterations": 100_000},
            "cpu",
            "auto",
        ),
        Worker(),
    )
    job = worker.start(partial(session.optimized, queries.Setup(values={})))["job"]
    assert worker.call(lambda: "next") == "next"
    with pytest.raises(rg.InputError, match="Another page"):
        worker.more(job)


def test_a_family_under_limits_can_lose_its_limit_and_knows_which_numbers_it_learned(tmp_path):
    tables = {"problem": "cantilever", "domain": {"elements": [16, 8]}, "regions": {"eye": {"circle": [8, 4, 1]}}}
    tables |= {"limits": {"compliance": 90, "as_made": False}, "model": {"recipe": "fast", "steps": 2}}
    vary = {"limits.compliance": [80, 100], "regions.eye.circle.2": [0.8, 1.6]}
    run = rg.sweep(tables | {"sweep": {"train": 4, "test": 0, "vary": vary}}, tmp_path / "run")
    session = open_session(run, None, None, "cpu", "auto")
    assert "network's" in formed(session, {"regions.eye.circle.2": 1.2})["remark"]["text"]
    for values in ({"limits.compliance": None}, {"regions.eye.circle.0": 6}):
        assert "grey" in formed(session, values)["remark"]["text"]
