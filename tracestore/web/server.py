"""The viewer's routes, and its server."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tracestore.api import Store
from tracestore.errors import BadReferenceError, InputError, TracestoreError
from tracestore.vos.monitor import AnyMonitor, as_monitors
from tracestore.web.access import Guard
from tracestore.web.cache import in_background
from tracestore.web.listener import address_of, check_exposure, listen, server_for
from tracestore.web.pages import branches, events, findings, overview
from tracestore.web.pages.patience import SlowPages
from tracestore.web.pages.visit import LARGE, Site, Visit
from tracestore.web.render import load_templates

PAGES: dict[str, Callable[[Visit], Response]] = {
    "/": overview.runs,
    "/agents": findings.agents,
    "/labels": findings.labels,
    "/study": findings.study,
    "/task": findings.task,
    "/search": overview.search,
    "/go": overview.go,
    "/position": lambda visit: JSONResponse(visit.position),
    "/branch": branches.branch,
    "/diff": branches.diff,
    "/event/{ref}/text": events.text,
    "/event/{ref}/fields.json": events.fields,
    "/event/{ref}/prefix.json": events.prefix,
    "/event/{ref}/picture/{index:int}": events.picture,
    "/event/{ref:path}": events.event,
}
_OF_THE_WHOLE_STORE = ("/", "/agents", "/labels", "/study", "/task", "/search")


def serve(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int = 8321,
    token: str | None = None,
    monitor: AnyMonitor | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the viewer until interrupted. `on_ready` gets its address. Port 0 takes a free one."""
    check_exposure(host, token, "read the logs")
    site = Site(store, None if monitor is None else as_monitors(monitor))
    position = site.position()  # A missing store is refused here, not on the first page.
    if position > LARGE:  # Its first page would otherwise load these beside the slow figures.
        load_templates()
        import_module("scipy.special")
    server = server_for(application(site, token))
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        in_background(lambda: site.prepare(position))
        query = f"?{urlencode({'token': token})}" if token else ""
        on_ready(f"{address_of(host, listener)}/{query}")
        server.run([listener])


def application(site: Site, token: str | None = None) -> ASGIApp:
    slow = SlowPages()

    def route(path: str, page: Callable[[Visit], Response]) -> Route:
        def endpoint(request: Request) -> Response:
            visit = Visit(site, request)
            try:
                visit.position = visit.shown = site.position()
                if path in _OF_THE_WHOLE_STORE:
                    return slow.get(visit, lambda: page(visit))
                return page(visit)
            except TracestoreError as error:
                return _explain(visit, error)

        return Route(path, endpoint)

    def unknown(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return _explain(Visit(site, request), BadReferenceError("there is no such page."))

    assets = Mount("/static", StaticFiles(packages=[("tracestore.web", "static")]))
    routes = [assets, *(route(path, page) for path, page in PAGES.items())]
    return Guard(Starlette(routes=routes, exception_handlers={404: unknown}), token)


def _explain(visit: Visit, error: TracestoreError) -> Response:
    if isinstance(error, BadReferenceError):
        status, title, candidates = 404, "Not found", error.candidates
    elif isinstance(error, InputError):
        status, title, candidates = 400, "That cannot be shown", ()
    else:
        status, title, candidates = 503, "The store cannot be read", ()
    return visit.page("error.html", status, title=title, problem=str(error), candidates=candidates)
