"""`explore`: serves the page on loopback until Ctrl-C."""

from __future__ import annotations

import errno
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec

from rrae_gpu.errors import InputError
from rrae_gpu.formats.reading import PathLike
from rrae_gpu.runs.run import Run, load


def explore(run: Run | PathLike, *, port: int = 8050, device: str = "auto", solver: str = "auto") -> None:
    """Serve the explorer for a trained run at http://127.0.0.1:`port`. Port 0 takes any free one."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("The explorer needs a web server. Install it with: pip install fastapi uvicorn")
    run = load(run, device=device, solver=solver).for_query(1)
    if len(run.config.shape) == 3:
        raise InputError("The explorer is for 2D only.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"Port {port} {cause}. Choose another with --port.") from None
    with listener:
        import uvicorn

        from rrae_gpu.explorer.app import create_app
        from rrae_gpu.explorer.session import Session

        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
        session, port = Session(run), listener.getsockname()[1]
        app = create_app(session, port)
        middle = {slider["key"]: slider["value"] for slider in session.overview()["sliders"]}
        session.from_parameters(middle, compares=True)  # warms up
        print(f"Exploring {run.path} at http://127.0.0.1:{port}/ (Ctrl-C stops it)", flush=True)
        # In a thread of its own, since a notebook already runs an event loop in this one.
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        with ThreadPoolExecutor(1) as pool, suppress(KeyboardInterrupt):
            try:
                pool.submit(server.run, [listener]).result()
            finally:
                server.should_exit = True
