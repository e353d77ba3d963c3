"""One thread does all of the server's work. An optimization on it hands out frames until other work comes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from rrae_gpu.errors import InputError
from rrae_gpu.outcomes import Record

LONGEST_WAIT = 0.5  # seconds, after which a page that waits for a frame gets only the news
INTERRUPTED = "Another page took over the server before this design had settled."
T = TypeVar("T")


class Feed:
    """An optimization's latest frame, until the page takes it."""

    def __init__(self, number: int) -> None:
        self.number, self.news, self.is_stopped = number, "", False
        self.frame: Record | None = None
        self.has_changed = threading.Event()

    def tell(self, news: str) -> None:
        """The optimization ends here if it is no longer wanted."""
        if self.is_stopped:
            raise InputError(INTERRUPTED)
        self.news = news

    def offer(self, make_frame: Callable[[], Record]) -> None:
        """A frame takes an FE solve, so none is made while the last one waits."""
        if self.frame is None:
            self.frame = make_frame()
            self.has_changed.set()


class Worker:
    def __init__(self) -> None:
        self.pool, self.numbers, self.lock = ThreadPoolExecutor(1), count(1), threading.RLock()
        self.latest: tuple[Feed, Future[Record]] | None = None

    def stop(self) -> None:
        with self.lock:
            if self.latest:
                self.latest[0].is_stopped = True

    def call(self, function: Callable[[], T]) -> T:
        self.stop()
        return self.pool.submit(function).result()

    def start(self, optimize: Callable[[Feed], Record]) -> Record:
        with self.lock:
            self.stop()
            feed = Feed(next(self.numbers))
            self.latest = feed, self.pool.submit(optimize, feed)
            self.latest[1].add_done_callback(lambda _: feed.has_changed.set())
        return self.more(feed.number)

    def more(self, job: int) -> Record:
        """The last answer is the optimization's own. Those before it name the `job`, and may have a frame."""
        if not (latest := self.latest) or latest[0].number != job:
            raise InputError(INTERRUPTED)
        feed, future = latest
        if not future.done():
            feed.has_changed.wait(LONGEST_WAIT)
            feed.has_changed.clear()
        if future.done():
            return future.result()
        if frame := feed.frame:
            feed.frame = None
        return {"job": job, "news": feed.news} | (frame or {})
