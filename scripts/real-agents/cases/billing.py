"""Who pays, and what limits the spending."""

import json
import time

from project import Project, until
from steps import DONE, ITEM, session, shell


def both_a_failed_check_resumes_and_is_charged_once(p: Project) -> None:
    p.prepare(ITEM, {"check": ["sh", "-c", "test -e second.txt || { echo 'lacks a second'; exit 1; }"]}, attempts=2)
    p.model.script(shell(p, "touch first.txt"), DONE, shell(p, "touch second.txt"), DONE)
    p.fbatch("run")
    assert session(p, 0) == session(p, 1)
    assert "touch first.txt" in p.sent()
    assert "lacks a second" in p.sent()
    if p.kind == "claude":
        first, total = (p.events(call)[-1]["total_cost_usd"] for call in (0, 1))
        assert 0 < first < total
        assert abs(p.item()["cost_usd"] - total) < 1e-6
    p.record("first")
    p.record("resumed", 1)


def both_the_inherited_key_is_withheld(p: Project) -> None:
    p.prepare(ITEM, {"billing": "subscription"})
    p.fbatch("run", status=3)
    assert p.model.keys == []
    p.record("no-login")


def claude_the_budget_stops_it(p: Project) -> None:
    p.prepare(ITEM, budget_usd=0.01)
    p.model.script(*[shell(p, "true")] * 20)
    p.fbatch("run", status=3)
    assert len(p.model.requests) < 5
    assert p.read("ideas/failed.md") == ""
    p.record("budget")


def claude_overage_halts_it_and_then_it_resumes(p: Project) -> None:
    reset = str(int(time.time()) + 3600)
    quota = {"status": "rejected", "reset": reset, "representative-claim": "five_hour", "overage-status": "allowed"}
    p.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    p.prepare(ITEM, {"billing": "subscription"})
    p.model.headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in quota.items()}
    p.model.script(*[shell(p, "python3 -c 'import time; time.sleep(1)'")] * 20)
    runner = p.start_run()
    until(lambda: "paid overage" in p.read("ideas/summary.md"), "the pause")
    assert len(p.model.requests) <= 2
    p.model.headers = {}
    p.model.script(DONE)
    p.fbatch("resume")
    assert runner.wait(60) == 0
    assert session(p, 0) == session(p, 1)
    p.record("overage")


def claude_a_key_in_its_settings_halts_it(p: Project) -> None:
    (p.home / ".claude").mkdir()
    (p.home / ".claude/settings.json").write_text(json.dumps({"apiKeyHelper": "echo dummy-key"}))
    p.prepare(ITEM, {"billing": "subscription"})
    p.model.script(*[shell(p, "python3 -c 'import time; time.sleep(1)'")] * 20)
    p.fbatch("run", status=3)
    assert len(p.model.requests) <= 1
    assert "apiKeyHelper" in p.read("ideas/summary.md")
