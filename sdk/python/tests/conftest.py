"""The tests run against the installed wheel, and so against the program that it carries."""

import json
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

SDK = Path(__file__).resolve().parents[2]
BINARY = str(Path(sysconfig.get_path("scripts"), "fbatch"))


@dataclass
class Project:
    root: Path
    env: dict[str, str]
    binary: str = BINARY

    def options(self, **more):
        return {"cwd": self.root, "env": self.env, **more}

    def fbatch(self, *arguments):
        return subprocess.run(
            [BINARY, *arguments], cwd=self.root, env=self.env, capture_output=True, check=False
        ).stdout


@pytest.fixture
def project(tmp_path):
    """A scratch project with nothing of this machine's environment. fbatch is not on its PATH."""
    settings = 'worker = "test"\nattempts = 1\nretry_delay = "0s"\nkeep_awake = false\n'
    workers = f'[workers.test]\ncommand = [{json.dumps(str(SDK / "test-worker.sh"))}]\n[workers.sh]\nkind = "shell"\n'
    (tmp_path / "fbatch.toml").write_text(settings + workers)
    project = Project(tmp_path, {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
    yield project
    project.fbatch("stop", "--now")


@pytest.fixture
def schema():
    return lambda name: json.loads((SDK.parent / "docs" / "schemas" / f"{name}.json").read_text())


@pytest.fixture
def anyio_backend():
    return "asyncio"
