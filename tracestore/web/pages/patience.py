"""A browser is told when no part of its page is ready in time, and is given the page later."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from starlette.responses import Response

from tracestore.web.cache import in_background
from tracestore.web.pages.visit import Visit

_SECONDS = 1.5
_KEPT_SECONDS = 5
"""A page that nobody comes back for goes stale, and may hold what has since been erased."""


class SlowPages:
    def __init__(self) -> None:
        self._making: dict[str, Future[Response]] = {}
        self._lock = threading.Lock()

    def get(self, visit: Visit, make: Callable[[], Response]) -> Response:
        if visit.deadline is None:
            return make()
        address = str(visit.request.url)
        with self._lock:
            if not (page := self._making.get(address)):
                page = self._making[address] = Future()
                in_background(lambda: self._make(address, page, make))
        if not wait([page], _SECONDS).done:
            return visit.page("waiting.html", 202)
        self._forget(address, page)
        return page.result()

    def _make(self, address: str, page: Future[Response], make: Callable[[], Response]) -> None:
        try:
            page.set_result(make())
        except Exception as error:
            page.set_exception(error)
        timer = threading.Timer(_KEPT_SECONDS, self._forget, (address, page))
        timer.daemon = True
        timer.start()

    def _forget(self, address: str, page: Future[Response]) -> None:
        with self._lock:
            if self._making.get(address) is page:
                del self._making[address]
