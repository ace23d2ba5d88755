"""A scratch project whose only worker is a real agent, with a home and an environment of its own."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from model import Json, Model

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/agents"
# Keeps each call's output and exit status, changes neither, and passes on fbatch's interrupt. It also puts the mock in
# the place of Anthropic's own address, which fbatch would withhold along with a key, and wherever fbatch names the
# agent's own address to override a gateway. On a terminal it keeps nothing.
RECORDER = """#!{python}
import os, pathlib, signal, subprocess, sys
os.environ.setdefault("ANTHROPIC_BASE_URL", {url!r})
arguments = ['openai_base_url="{url}/v1"' if one == 'openai_base_url=""' else one for one in sys.argv[1:]]
if os.isatty(0):
    arguments = [one.replace("https://api.anthropic.com", {url!r}) for one in arguments]
    os.execv({program!r}, [{program!r}, *arguments])
if "--settings" in arguments:
    settings = pathlib.Path(arguments[arguments.index("--settings") + 1])
    settings.write_text(settings.read_text().replace("https://api.anthropic.com", {url!r}))
calls = pathlib.Path({calls!r})
call = calls / str(len(list(calls.glob("*.jsonl"))))
with open(f"{{call}}.stderr", "wb") as stderr, open(f"{{call}}.jsonl", "wb", buffering=0) as events:
    agent = subprocess.Popen([{program!r}, *arguments], stdout=subprocess.PIPE, stderr=stderr)
    signal.signal(signal.SIGINT, lambda *_: agent.send_signal(signal.SIGINT))
    for line in agent.stdout:
        events.write(line)
        sys.stdout.buffer.write(line)
        sys.stdout.flush()
call.with_suffix(".status").write_text(str(agent.wait()))
sys.stderr.buffer.write(call.with_suffix(".stderr").read_bytes())
sys.exit(agent.returncode)
"""
CODEX_CONFIG = """model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
request_max_retries = 0
stream_max_retries = 1
"""
# Long lists that describe the installation, and that fbatch does not read.
UNRECORDED = ("tools", "skills", "agents", "plugins", "capabilities", "memory_paths", "messaging_socket_path")


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited a minute for {what}"
        time.sleep(0.05)


class Project:
    def __init__(self, fbatch: Path, scratch: Path, kind: str, record: bool) -> None:
        self.binary, self.kind, self.records = fbatch, kind, record
        self.base = Path(tempfile.mkdtemp(dir=scratch, prefix=f"{kind}-"))
        # The name tries the quoting of permission rules. Codex's cannot hold brackets.
        name = "a [b] (c)" if kind == "claude" else "a.b (c)"
        self.root, self.home, self.calls = self.base / name, self.base / "home", self.base / "calls"
        for folder in (self.root / "ideas", self.home / ".codex", self.calls, self.base / "tmp"):
            folder.mkdir(parents=True)
        self.model = Model()
        self.runners: list[subprocess.Popen[bytes]] = []
        self.env = {
            "PATH": f"{scratch}/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.base / "tmp"),
            "TZ": "UTC",
            "ANTHROPIC_API_KEY": "dummy-key",
            "CODEX_API_KEY": "dummy-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
        }
        (self.home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=self.model.url))
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.recorder = self.base / "recorder"
        program = str(scratch / "npm/node_modules/.bin" / kind)
        recorder = RECORDER.format(python=sys.executable, calls=str(self.calls), program=program, url=self.model.url)
        self.recorder.write_text(recorder)
        self.recorder.chmod(0o755)
        self.git("init", "-q", "-b", "main")

    def prepare(self, inbox: str, worker: Json | None = None, **settings: object) -> None:
        def toml(table: Json) -> str:
            return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

        noon = time.strftime("%H:%M", time.gmtime(time.time() + 12 * 3600))
        quick = {"attempts": 1, "retry_delay": "0s", "settle": "0s", "keep_awake": False}
        top = toml({**quick, "day_starts": noon, **settings})
        table = toml({"kind": self.kind, "command": [str(self.recorder)], "billing": "api", **(worker or {})})
        self.write("fbatch.toml", f"{top}\n[workers.real]\n{table}")
        self.write("ideas/pending.md", inbox)
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def read(self, path: str) -> str:
        return (self.root / path).read_text() if (self.root / path).exists() else ""

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.root, env=self.env, text=True)

    def fbatch(self, *arguments: str, status: int = 0) -> str:
        command = [str(self.binary), *arguments]
        ran = subprocess.run(
            command, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=90, check=False
        )
        assert ran.returncode == status, f"fbatch {arguments} exited with {ran.returncode}:\n{ran.stderr}"
        return ran.stdout

    def start_run(self) -> subprocess.Popen[bytes]:
        self.runners.append(
            subprocess.Popen([self.binary, "run"], cwd=self.root, env=self.env, stderr=subprocess.DEVNULL)
        )
        return self.runners[-1]

    def close(self) -> None:
        for runner in self.runners:
            runner.terminate()
            runner.wait()
        self.model.shutdown()

    def item(self) -> Json:
        item: Json = json.loads(self.fbatch("status", "--json"))["items"][0]
        return item

    def worktree(self) -> Path:
        return next(path for path in (self.root / ".fbatch/worktrees").iterdir() if path.is_dir())

    def out(self) -> Path:
        return next(path for path in self.root.glob("ideas/runs/*/*") if path.is_dir())

    def sent(self) -> str:
        """The conversation as the model last saw it."""
        request = self.model.requests[-1]
        return json.dumps(request.get("messages") or request["input"])

    def events(self, call: int) -> list[Json]:
        return [json.loads(line) for line in (self.calls / f"{call}.jsonl").read_text().splitlines()]

    def record(self, name: str, call: int = 0) -> None:
        """Keeps one call's output as a fixture, with the paths that the tests use."""
        if not self.records:
            return

        def scrub(text: str) -> str:
            text = text.replace(str(self.root), "/project").replace(str(self.base), "")
            text = re.sub(r"/project/\.fbatch/worktrees/[\w-]+", "/project/.fbatch/worktrees/map", text)
            return re.sub(r"/project/ideas/runs/\w+/[\w-]+", "/project/ideas/runs/1/map", text)

        events = [{key: value for key, value in e.items() if key not in UNRECORDED} for e in self.events(call)]
        stdout = "".join(json.dumps(event, ensure_ascii=False, separators=(",", ":")) + "\n" for event in events)
        FIXTURES.mkdir(parents=True, exist_ok=True)
        status = self.calls / f"{call}.status"
        stderr = (self.calls / f"{call}.stderr").read_text()
        ended = {"status": int(status.read_text()), "at": int(status.stat().st_mtime), "stderr": stderr}
        (FIXTURES / f"{self.kind}-{name}.jsonl").write_text(scrub(stdout))
        (FIXTURES / f"{self.kind}-{name}.exit.json").write_text(scrub(json.dumps(ended)) + "\n")
