"""Runs the cases in `cases/`. Start it through `run`, which isolates it.

A case is a function whose name starts with `claude_`, `codex_` or `both_`, for the programs that it drives.
"""

import importlib
import shutil
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from project import Project


def cases() -> Iterator[tuple[str, Callable[[Project], None]]]:
    for path in sorted(Path(__file__).parent.glob("cases/*.py")):
        yield from vars(importlib.import_module(f"cases.{path.stem}")).items()


def passes(check: Callable[[Project], None], project: Project) -> bool:
    try:
        check(project)
    except Exception:  # noqa: BLE001 - one check's failure must not hide the others
        traceback.print_exc()
        print(f"The project is kept in {project.base}", file=sys.stderr)
        return False
    finally:
        project.close()
    shutil.rmtree(project.base, ignore_errors=True)
    return True


def main(fbatch: str, scratch: str, *options: str) -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This needs a network namespace with only loopback; start it through `run`.")
    wanted = [option for option in options if option != "--record"] or [""]
    results = []
    for kind in ("claude", "codex"):
        for name, check in cases():
            scope, _, title = name.partition("_")
            if scope in ("both", kind) and any(part in f"{kind}_{title}" for part in wanted):
                results.append(passes(check, Project(Path(fbatch), Path(scratch), kind, "--record" in options)))
                print("ok  " if results[-1] else "FAIL", kind, title, flush=True)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
