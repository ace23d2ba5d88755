"""A batch is one entry with the `feynman` recipe. fbatch runs it; this module only follows it."""

import asyncio
import contextlib
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypedDict

from ._client import Client
from ._errors import RefusedError, StalledError, UsageError
from ._program import StrPath
from ._types import Iteration, State, Waited

EventType = Literal["start", "iteration-start", "iteration-complete", "iteration-failed", "complete"]

# Only the configuration may choose these, since they decide what runs and what it may do.
_WORKER_KEYS = {"model": "model", "permission_mode": "permissions", "allowed_tools": "allowed_tools"}
_EVENT_TYPES: dict[State, EventType] = {
    "running": "iteration-start",
    "completed": "iteration-complete",
    "failed": "iteration-failed",
}


@dataclass(frozen=True)
class ProgressEvent:
    """`run_id` is the batch's id, which the client's methods and the command line take."""

    type: EventType
    run_id: str
    iteration: int | None
    total: int
    completed: int
    failed: int
    message: str


class BatchOptions(TypedDict, total=False):
    concurrency: int
    """How many iterations may run at once, within the project's own limit."""
    timeout: float | str
    """For one attempt: seconds, or a duration such as "4h"."""
    max_retries: int
    """Attempts in all, for each iteration. 0 is taken as 1."""
    worker: str
    """The name of a worker in fbatch.toml, which sets the model, the permissions and the tools."""
    budget_usd: float
    synthesis: bool
    """Have the worker write a synthesis of the iterations."""
    output_dir: StrPath
    """The results are copied to `output_dir/run_id`. They also stay in the project."""
    on_progress: Callable[[ProgressEvent], object]
    cwd: StrPath
    """This, `binary` and `env` are as for `Client`."""
    binary: StrPath
    env: Mapping[str, str]


@dataclass(frozen=True)
class IterationResult:
    """`duration` is seconds of work, and `output` is the worker's own account."""

    iteration: int
    status: State
    started_at: datetime | None
    completed_at: datetime | None
    duration: float
    artifacts: list[Path]
    error: str | None
    output: str | None


@dataclass(frozen=True)
class BatchResult:
    """`failed` includes cancelled iterations. `report_path` is None if the batch ended with nothing to report."""

    run_id: str
    topic: str
    iterations: list[IterationResult]
    completed: int
    failed: int
    total_duration: float
    output_dir: Path
    report_path: Path | None
    cost_usd: float | None


@dataclass
class _Tally:
    run_id: str
    total: int
    listener: Callable[[ProgressEvent], object] | None
    reported: dict[int, EventType] = field(default_factory=dict)

    def counts(self) -> tuple[int, int]:
        last = list(self.reported.values())
        return last.count("iteration-complete"), last.count("iteration-failed")

    def tell(self, type: EventType, message: str, iteration: int | None = None) -> None:
        if self.listener:
            self.listener(ProgressEvent(type, self.run_id, iteration, self.total, *self.counts(), message))

    def advance(self, iteration: int, state: State) -> None:
        if (type := _EVENT_TYPES.get(state)) and self.reported.get(iteration) != type:
            self.reported[iteration] = type
            self.tell(type, f"Iteration {iteration} of {self.total}: {state}", iteration)


async def run_feynman_batch(topic: str, iterations: int = 1, options: BatchOptions | None = None) -> BatchResult:
    """Studies `topic` several times over and compares the results. Every call is a new batch.

    Returns even if iterations fail, and raises `StalledError` if the batch needs the user. Cancelling the call, as
    Ctrl-C does, cancels the batch; iterations that have completed keep their files.
    """
    entry: dict[str, Any] = dict(options or {})
    for option, key in _WORKER_KEYS.items():
        if entry.get(option) is not None:
            fix = f'set `{key}` in a [workers.NAME] table of fbatch.toml, and pass "worker": "NAME"'
            raise UsageError(f"`{option}` belongs to a worker; {fix}")
    client = Client(entry.pop("cwd", "."), binary=entry.pop("binary", None), env=entry.pop("env", None))
    # Twins run once, so each batch has an id of its own.
    run_id, began, copy_to = f"feynman-{secrets.token_hex(6)}", time.monotonic(), entry.pop("output_dir", None)
    tally, attempts = _Tally(run_id, iterations, entry.pop("on_progress", None)), entry.pop("max_retries", None)
    entry.update(id=run_id, recipe="feynman", iterations=iterations, attempts=1 if attempts == 0 else attempts)

    # Shielded, so that a cancellation cannot leave a batch that nobody knows of.
    adding = asyncio.create_task(client.enqueue(topic, start=True, **entry))
    try:
        await asyncio.shield(adding)
        tally.tell("start", f"Queued as {run_id}")
        async with contextlib.aclosing(client.events(run_id, follow=True)) as events:
            async for event in events:
                if event["iteration"] and event["iteration_state"]:
                    tally.advance(event["iteration"], event["iteration_state"])
        item = await client.wait(run_id)
    except asyncio.CancelledError:
        await asyncio.wait([adding])
        if adding.cancelled() or adding.exception() is None:
            with contextlib.suppress(RefusedError, UsageError):
                await client.cancel(run_id)
        raise
    if item["state"] not in ("completed", "failed", "cancelled"):
        raise StalledError(item)
    # An iteration that was cancelled has no attempt to tell of its end.
    for one in item["iterations"]:
        tally.advance(one["iteration"], one["state"])
    folder = await asyncio.to_thread(_output_folder, item, copy_to)

    def locate(path: str) -> Path:
        return folder / Path(path).relative_to(item["folder"] or ".")

    completed, failed = tally.counts()
    tally.tell("complete", f"{completed} of {iterations} completed")
    return BatchResult(
        run_id=run_id,
        topic=topic,
        iterations=[_iteration(one, locate) for one in item["iterations"]],
        completed=completed,
        failed=failed,
        total_duration=time.monotonic() - began,
        output_dir=folder,
        report_path=locate(item["report"]) if item["report"] else None,
        cost_usd=item["cost_usd"],
    )


def _output_folder(item: Waited, copy_to: StrPath | None) -> Path:
    folder = Path(item["root"], item["folder"] or ".")
    if copy_to is None or item["report"] is None:
        return folder
    return Path(shutil.copytree(folder, Path(copy_to, item["id"]).absolute(), symlinks=True))


def _iteration(one: Iteration, locate: Callable[[str], Path]) -> IterationResult:
    return IterationResult(
        iteration=one["iteration"],
        status=one["state"],
        started_at=datetime.fromisoformat(one["started_at"]) if one["started_at"] else None,
        completed_at=datetime.fromisoformat(one["ended_at"]) if one["ended_at"] else None,
        duration=one["elapsed_s"],
        artifacts=[locate(artifact["path"]) for artifact in one["artifacts"]],
        error=one["reason"],
        output=one["result"],
    )
