"""The explorer's HTTP interface, and its guards."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import resources
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from rrae_gpu.errors import RraeError
from rrae_gpu.explorer import queries
from rrae_gpu.explorer.live import Worker
from rrae_gpu.explorer.session import Session
from rrae_gpu.outcomes import Record
from rrae_gpu.report.scenes import script

OWN_FILES = ("index.html", "page.css", "page.js", "state.js", "memory.js", "display.js", "editing.js", "latent.js")
SHARED_FILES = ("drawing.js", "solid.js", "plotly.js")
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
HEADERS = {
    # Plotly writes its own style sheet.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def _objection(request: Request, hosts: set[str], most_bytes: int) -> Response | None:
    """The Host check stops DNS rebinding, and the Origin check stops other pages' scripts."""
    host, length = request.headers.get("host", "").lower(), request.headers.get("content-length", "")
    if host not in hosts:
        return _refusal(403, f"This server answers only as {' or '.join(sorted(hosts))}.")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _refusal(403, "Requests from other sites are refused.")
    if "transfer-encoding" in request.headers or (request.method == "POST" and not length.isdecimal()):
        return _refusal(411, "A request must state its Content-Length.")
    if length.isdecimal() and int(length) > most_bytes:
        return _refusal(413, f"A request for this part holds at most {most_bytes:,} bytes.")
    return None


def create_app(session: Session, worker: Worker, port: int) -> FastAPI:
    app, overview = FastAPI(openapi_url=None), session.overview()
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _objection(request, hosts, 6 * math.prod(session.base.shape) + 65_536) or await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(RraeError)
    def refuse(request: Request, error: RraeError) -> Response:
        return _refusal(400, str(error))

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][1:])) or "body"
        return _refusal(422, f"The request's {name!a:.100} is wrong. {first['msg']}.")

    def route(name: str, kind: type[queries.Query], function: Callable[..., Record], run: Callable[..., Any]) -> None:
        def answer(query: kind) -> Response:  # type: ignore[valid-type]
            return JSONResponse(run(partial(function, query)))

        app.post(f"/api/{name}")(answer)

    route("optimize", queries.Setup, session.optimized, worker.start)
    route("decode", queries.Setup, session.decoded, worker.start)
    route("polish", queries.Drawing, session.polished, worker.start)
    route("drawing", queries.Drawing, session.drawn, worker.call)
    route("latent", queries.Latent, session.from_latent, worker.call)
    route("inverse", queries.Inverse, session.inverse, worker.call)
    route("as-made", queries.Drawing, session.as_made, worker.call)
    route("download", queries.Download, session.file, worker.call)

    @app.post("/api/more")
    def more(query: queries.More) -> Response:
        return JSONResponse(worker.more(query.job))

    @app.get("/api/overview")
    def describe() -> Response:
        return JSONResponse(overview)

    @app.get("/{name:path}")
    def page(name: str) -> Response:
        name = name or "index.html"
        if name not in OWN_FILES + SHARED_FILES:
            return _refusal(404, "There is no such page.")
        content = script(name) if name in SHARED_FILES else resources.files(__package__).joinpath(name).read_bytes()
        return Response(content, media_type=TYPES[name.rpartition(".")[2]])

    return app
