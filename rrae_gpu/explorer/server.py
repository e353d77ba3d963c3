"""`explore`: serves the page on loopback until Ctrl-C."""

from __future__ import annotations

import errno
import math
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from rrae_gpu.config_files import Source, read_config
from rrae_gpu.errors import InputError
from rrae_gpu.explorer import queries
from rrae_gpu.explorer.live import Worker
from rrae_gpu.explorer.session import Session
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.overrides import Settings
from rrae_gpu.runs.run import Run, load
from rrae_gpu.solvers.selection import device_for
from rrae_gpu.topopt.selftest import optimizing_backend

MOST_SOLID_ELEMENTS = 1_100_000


def open_session(
    source: Source, run: Run | PathLike | None, settings: Settings | None, device: str, solver: str
) -> Session:
    source = run if source is None else source
    path = source.path if isinstance(source, Run) else Path(source) if isinstance(source, str | os.PathLike) else None
    config = read_config(source, settings)
    if len(config.shape) == 3 and math.prod(config.shape) > MOST_SOLID_ELEMENTS:
        raise InputError(f"The explorer shows solids of up to {MOST_SOLID_ELEMENTS:,} elements. Give fewer --elements.")
    name = path.resolve().name.removesuffix(".toml") if path else config.problem.preset
    if run is None and path and path.is_dir():
        own = load(source if isinstance(source, Run) else path, device=device, solver=solver)
        run = own if own.has_models else None
    if run is None:
        _ = config.problem.mesh  # refuses an ill-posed one
        backend = optimizing_backend(device_for(device, (1, *config.shape)), solver, dim=len(config.shape))
        return Session(name, config, backend, None)
    from rrae_gpu.explorer.networks import Networks  # imports torch

    trained = load(run, device=device, solver=solver).for_query(1, shape=config.shape)
    return Session(name, config, trained.backend, Networks(trained, config))


def _warm_up(session: Session, worker: Worker) -> None:
    """Loads the kernels and the networks. The page will show any fault of the config."""
    values = {slider["key"]: slider["value"] for slider in session.overview()["sliders"]}
    with suppress(InputError):
        frame = worker.start(partial(session.optimized, queries.Setup(values=values, compares=True)))
        while "density" not in frame:
            frame = worker.more(frame["job"])
    worker.stop()


def explore(
    source: Source = None,
    *,
    run: Run | PathLike | None = None,
    settings: Settings | None = None,
    port: int = 8050,
    device: str = "auto",
    solver: str = "auto",
) -> None:
    """Serve the explorer for a config or a run at http://127.0.0.1:`port`. Port 0 takes any free one.

    Beside a config, the network of a trained `run` starts the designs that it has learned.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("The explorer needs a web server. Install it with: pip install fastapi uvicorn")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"Port {port} {cause}. Choose another with --port.") from None
    with listener:
        import uvicorn

        from rrae_gpu.explorer.app import create_app

        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
        session, worker, port = open_session(source, run, settings, device, solver), Worker(), listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(create_app(session, worker, port), log_level="warning", ws="none"))
        # In a thread of its own, since a notebook already runs an event loop in this one.
        with ThreadPoolExecutor(1) as pool, suppress(KeyboardInterrupt):
            try:
                _warm_up(session, worker)
                print(f"Exploring {session.name} at http://127.0.0.1:{port}/ (Ctrl-C stops it)", flush=True)
                pool.submit(server.run, [listener]).result()
            finally:
                server.should_exit = True
                worker.stop()
