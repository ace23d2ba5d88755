"""Runs the fbatch program. No shell is involved, and no process outlives the call that needs it."""

import asyncio
import contextlib
import errno
import json
import os
import signal
import tempfile
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from ._errors import ConfigError, FbatchError, NotInstalledError, RefusedError, UsageError

StrPath = str | os.PathLike[str]

_ERRORS = {"usage": UsageError, "config": ConfigError, "refused": RefusedError}
# One line is a whole reply, such as the status of 100,000 items.
_LONGEST_LINE = 1 << 30


def _bundled() -> str:
    """The program from this package's wheel. Its folder is often not on PATH, as in a notebook's kernel."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("fbatch") or []:
            if file.name == "fbatch" and os.path.isfile(path := str(file.locate())):
                return path
    return "fbatch"


def _spelt(flags: Mapping[str, object]) -> Iterator[str]:
    """fbatch itself refuses a flag that it does not know."""
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
            yield from (f"{flag}={one}" for one in values)


def _parse(line: bytes) -> Any:
    try:
        value = json.loads(line)
    except ValueError as error:
        raise FbatchError(f"fbatch printed something that is not JSON: {line[:200]!r}") from error
    if failure := value.get("error"):
        raise _ERRORS.get(failure["kind"], FbatchError)(failure["message"])
    return value


def _not_started(binary: StrPath, error: OSError | ValueError) -> FbatchError:
    if isinstance(error, FileNotFoundError):
        return NotInstalledError(
            f"cannot find {binary}; to install it, run `pip install ./sdk/python` or "
            "`cargo install --locked --path .` in a checkout of fbatch, or give its path as `binary`"
        )
    if isinstance(error, ValueError) or error.errno == errno.E2BIG:
        return UsageError(f"fbatch cannot be given this argument: {error}")
    return FbatchError(f"cannot start {binary}: {error}")


@dataclass(frozen=True)
class Program:
    cwd: StrPath
    binary: StrPath | None
    env: Mapping[str, str] | None

    async def lines(
        self, verb: str, flags: Mapping[str, object], *operands: str, text: str = "", outcomes: Collection[int] = (0,)
    ) -> AsyncGenerator[Any, None]:
        """Yields each line of JSON. `outcomes` are the exit statuses that tell an outcome rather than a fault."""
        binary = self.binary or _bundled()
        arguments = ["--json", f"-C={os.fspath(self.cwd)}", verb, *_spelt(flags), "--", *operands]
        # Files, so that only one pipe needs a reader.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
            try:
                given.write(text.encode())
                given.seek(0)
                # In a session of its own, so that Ctrl-C reaches it only as a cancellation from here.
                child = await asyncio.create_subprocess_exec(
                    binary,
                    *arguments,
                    stdin=given,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=said,
                    env=self.env,
                    limit=_LONGEST_LINE,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise _not_started(binary, error) from error
            assert child.stdout is not None
            try:
                async for line in child.stdout:
                    yield _parse(line)
                status = await child.wait()
            finally:
                if child.returncode is None:
                    # Not `terminate`, which may reap the child behind asyncio's back.
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(child.pid, signal.SIGTERM)
                    await child.communicate()
            if status not in outcomes:
                said.seek(0)
                raise FbatchError(f"fbatch {verb} ended with {status}: {said.read().decode(errors='replace').strip()}")

    async def value(
        self, verb: str, flags: Mapping[str, object], *operands: str, text: str = "", outcomes: Collection[int] = (0,)
    ) -> Any:
        """The one value that the call prints."""
        values = [value async for value in self.lines(verb, flags, *operands, text=text, outcomes=outcomes)]
        if not values:
            raise FbatchError(f"fbatch {verb} printed nothing")
        return values[-1]
