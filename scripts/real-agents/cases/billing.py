"""Who pays, and what limits the spending."""

import json
import time

from model import Json, Model
from project import Project, until
from steps import DONE, ITEM, session, shell


def subscribe(p: Project, worker: Json | None = None, **settings: object) -> None:
    p.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    inbox = f"{ITEM}\n# Key\n\nMend the key.\n"
    p.prepare(inbox, {"billing": "subscription", **(worker or {})}, concurrency=1, **settings)


def write_settings(p: Project, settings: Json) -> None:
    (p.home / ".claude").mkdir()
    (p.home / ".claude/settings.json").write_text(json.dumps(settings))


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
    write_settings(p, {"apiKeyHelper": "echo dummy-key"})
    p.prepare(ITEM, {"billing": "subscription"})
    p.model.script(*[shell(p, "python3 -c 'import time; time.sleep(1)'")] * 20)
    p.fbatch("run", status=3)
    assert len(p.model.requests) <= 1
    assert "apiKeyHelper" in p.read("ideas/summary.md")


def claude_a_cloud_provider_in_its_settings_is_a_bill(p: Project) -> None:
    foundry = {"ANTHROPIC_FOUNDRY_API_KEY": "dummy-cloud-key", "ANTHROPIC_FOUNDRY_BASE_URL": p.model.url}
    write_settings(p, {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1", **foundry}})
    subscribe(p)
    p.model.script(DONE, DONE)
    p.fbatch("run", status=3)
    assert p.model.keys == ["dummy-cloud-key"]
    assert "a cloud provider" in p.read("ideas/summary.md")
    assert "budget is spent" in p.read("ideas/summary.md")
    p.record("foundry")


def claude_a_bearer_token_in_its_settings_leaves_the_payer_unknown(p: Project) -> None:
    write_settings(p, {"env": {"ANTHROPIC_AUTH_TOKEN": "dummy-bearer"}})
    del p.env["ANTHROPIC_API_KEY"]
    subscribe(p)
    p.model.script(DONE, DONE)
    p.fbatch("run")
    assert set(p.model.keys) == {"Bearer dummy-bearer"}
    assert "cannot know who pays" in p.read("ideas/summary.md")
    assert "cannot know who pays" in p.fbatch("doctor")
    p.record("bearer")


def claude_a_gateway_never_gets_the_login(p: Project) -> None:
    gateway = Model()
    p.env["ANTHROPIC_BASE_URL"] = gateway.url
    subscribe(p)
    p.model.script(DONE, DONE)
    p.fbatch("run")
    gateway.shutdown()
    assert (gateway.keys, set(p.model.keys)) == ([], {"Bearer dummy-login"})
    assert "what a subscription" in p.read("ideas/summary.md")
    p.record("plan")


def both_a_gateway_in_its_settings_gets_the_login_only_if_no_key_is_withheld(p: Project) -> None:
    gateway = Model()
    if p.kind == "claude":
        write_settings(p, {"env": {"ANTHROPIC_BASE_URL": gateway.url}})
    else:
        config = p.home / ".codex/config.toml"
        address = f'openai_base_url = "{gateway.url}/v1"'
        config.write_text(config.read_text().replace('model_provider = "mock"', address))
        (p.home / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": "dummy-login"}))
    subscribe(p)
    p.model.script(DONE, DONE)
    p.fbatch("run")
    assert (gateway.keys, set(p.model.keys)) == ([], {"Bearer dummy-login"})

    del p.env["ANTHROPIC_API_KEY"], p.env["CODEX_API_KEY"]
    gateway.script(DONE)
    p.fbatch("add", "Mend the compass")
    p.fbatch("run")
    gateway.shutdown()
    assert gateway.keys == ["Bearer dummy-login"]


def claude_the_token_of_an_overridden_gateway_goes_nowhere(p: Project) -> None:
    gateway = Model()
    write_settings(p, {"env": {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_AUTH_TOKEN": "dummy-bearer"}})
    subscribe(p)
    p.model.script(DONE, DONE)
    p.fbatch("run")
    gateway.shutdown()
    assert (gateway.keys, set(p.model.keys)) == ([], {"Bearer dummy-login"})


def use_credits_within_the_plan(p: Project) -> None:
    reset = str(int(time.time()) + 3600)
    quota = {"status": "allowed", "reset": reset, "overage-status": "allowed", "overage-in-use": "true"}
    p.model.headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in quota.items()}
    p.model.script(*[shell(p, "python3 -c 'import time; time.sleep(1)'")] * 20)


def claude_overage_within_the_plan_halts_it(p: Project) -> None:
    subscribe(p)
    use_credits_within_the_plan(p)
    p.start_run()
    until(lambda: "paid overage" in p.read("ideas/summary.md"), "the pause")
    assert len(p.model.requests) <= 2
    p.record("overage-in-use")


def claude_overage_that_is_allowed_stops_at_the_budget(p: Project) -> None:
    subscribe(p, {"allow_overage": True}, budget_usd=0.01)
    use_credits_within_the_plan(p)
    p.fbatch("run", status=3)
    assert len(p.model.requests) <= 5
    assert "budget is spent" in p.read("ideas/summary.md")
