"""The same calls without `await`. Each runs on a loop in a thread of its own, so it works where a loop is running
already, as in Jupyter. Callbacks are called in the caller's thread."""

import asyncio
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Coroutine, Generator, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _client, _feynman
from ._feynman import BatchOptions, BatchResult, ProgressEvent
from ._program import StrPath
from ._types import Event

__all__ = ["Client", "run_feynman_batch"]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_News = TypeVar("_News")


def _relay(work: Callable[[Callable[[_News], None]], Coroutine[Any, Any, _T]]) -> Generator[_News, None, _T]:
    """Runs `work`, yields what it passes to its argument, and returns its result. Leaving early cancels it."""
    news: queue.SimpleQueue[list[_News]] = queue.SimpleQueue()
    loop = asyncio.new_event_loop()
    task = loop.create_task(work(lambda one: news.put([one])))

    def drive() -> None:
        loop.run_until_complete(asyncio.wait([task]))
        news.put([])

    thread = threading.Thread(target=drive, name="fbatch", daemon=True)
    thread.start()
    try:
        while some := news.get():
            yield from some
        return task.result()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def _finish(relay: Generator[_News, None, _T], hear: Callable[[_News], object]) -> _T:
    with contextlib.closing(relay):
        while True:
            try:
                one = next(relay)
            except StopIteration as end:
                result: _T = end.value
                return result
            hear(one)


def _blocking(
    method: Callable[Concatenate[_client.Client, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["Client", _P], _T]:
    def call(self: "Client", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _finish(_relay(lambda _: method(self._client, *args, **kwargs)), lambda _: None)

    functools.update_wrapper(call, method)
    return call


class Client:
    """`fbatch.Client`, without `await`."""

    def __init__(
        self, cwd: StrPath = ".", *, binary: StrPath | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._client = _client.Client(cwd, binary=binary, env=env)

    enqueue = _blocking(_client.Client.enqueue)
    status = _blocking(_client.Client.status)
    show = _blocking(_client.Client.show)
    wait = _blocking(_client.Client.wait)
    answer = _blocking(_client.Client.answer)
    revise = _blocking(_client.Client.revise)
    diff = _blocking(_client.Client.diff)
    start = _blocking(_client.Client.start)
    cancel = _blocking(_client.Client.cancel)

    def events(
        self, id: str | None = None, *, after: str | None = None, follow: bool = False
    ) -> Generator[Event, None, None]:
        """As `fbatch.Client.events`."""

        async def pass_on(tell: Callable[[Event], None]) -> None:
            async with contextlib.aclosing(self._client.events(id, after=after, follow=follow)) as events:
                async for event in events:
                    tell(event)

        return _relay(pass_on)


def run_feynman_batch(topic: str, iterations: int = 1, options: BatchOptions | None = None) -> BatchResult:
    """As `fbatch.run_feynman_batch`. An interrupt, or an exception from `on_progress`, cancels the batch."""
    given: BatchOptions = options or {}

    async def run(tell: Callable[[ProgressEvent], None]) -> BatchResult:
        return await _feynman.run_feynman_batch(topic, iterations, {**given, "on_progress": tell})

    return _finish(_relay(run), given.get("on_progress") or (lambda _: None))
