"""One method for each call of the program."""

from collections.abc import AsyncGenerator, Mapping
from typing import Unpack, cast

from ._program import Program, StrPath
from ._types import Diff, EntryOptions, Event, Item, Status, Waited


def _duration(length: float | str | None) -> str | None:
    return f"{length:.3f}s" if isinstance(length, int | float) else length


class Client:
    """One fbatch project. It holds nothing to close. Cancelling a call ends that call; the work goes on.

    `cwd` is a folder in the project. `binary` is the program: by default the one in this package's wheel, else the one
    on PATH. `env` is the whole environment of fbatch and of the workers that it starts.
    """

    def __init__(
        self, cwd: StrPath = ".", *, binary: StrPath | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._program = Program(cwd, binary, env)

    async def enqueue(self, title: str, body: str = "", *, start: bool = False, **options: Unpack[EntryOptions]) -> str:
        """Appends an entry, and returns its id. `start` starts a background runner, unless one is alive.

        The same entry, queued twice, runs once.
        """
        flags = {**options, "timeout": _duration(options.get("timeout")), "start": start, "body": "-"}
        return str((await self._program.value("add", flags, title, text=body))["id"])

    async def status(self) -> Status:
        """The latest run, and all that is queued."""
        return cast(Status, await self._program.value("status", {}))

    async def show(self, id: str) -> Item:
        """All about one item, as it stands."""
        return cast(Item, await self._program.value("show", {}, id))

    async def wait(self, id: str, timeout: float | str | None = None) -> Waited:  # noqa: ASYNC109
        """Returns the item once it has ended, well or badly, or cannot go on by itself: look at its `state`.

        After `timeout` (seconds, or a duration such as "30m") it is returned as it stands, with `timed_out`.
        """
        flags = {"timeout": _duration(timeout)}
        return cast(Waited, await self._program.value("wait", flags, id, outcomes=(0, 1, 3, 124)))

    def events(
        self, id: str | None = None, *, after: str | None = None, follow: bool = False
    ) -> AsyncGenerator[Event, None]:
        """The events after the position `after`; with `id`, only that item's since it was last queued.

        `follow` goes on as events come; with `id`, until `wait` would return.
        """
        return self._program.lines("events", {"after": after, "follow": follow}, *([] if id is None else [id]))

    async def answer(self, id: str, *, option: int | str | None = None, text: str = "") -> None:
        """Answers a question, named by its own id or its item's. `option` is a number from 1, or the option's words."""
        await self._program.value("answer", {"option": option, "text": text}, id)

    async def revise(self, id: str, note: str = "") -> None:
        """Has a finished item's worker go on, on the same branch and in the same session.

        Only failed or cancelled work needs no note. As after an answer, `start` starts a runner for it.
        """
        await self._program.value("revise", {"note": note}, id)

    async def diff(self, id: str, *, last: bool = False, stat: bool = False) -> Diff:
        """What an item's branch changes. `last` gives only its last revision, and `stat` leaves out the patch."""
        return cast(Diff, await self._program.value("diff", {"last": last, "stat": stat}, id))

    async def start(self) -> None:
        """Starts a background runner that drains the queue, as after an answer. Like `fbatch run`, it ends pauses."""
        await self._program.value("run", {"detach": True})

    async def cancel(self, id: str) -> None:
        """Stops a queued or running item."""
        await self._program.value("cancel", {}, id)
