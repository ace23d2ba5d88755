"""Whose fault an error is: the item's or the worker's."""

import shutil
import time

from model import Refuse, Say
from project import Project, until
from steps import BAD_KEY, DONE, ITEM, session, shell


def both_a_limit_pauses_and_then_resumes(p: Project) -> None:
    reset = int(time.time()) + 3600
    quota = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in quota.items()}
    limit = Refuse(429, {"type": "usage_limit_reached", "message": "limit", "resets_at": reset}, headers)
    # Claude Code reads those headers only under a subscription's login.
    p.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    p.prepare(ITEM, {"billing": "subscription"} if p.kind == "claude" else {})
    p.model.script(shell(p, "touch half.txt"), limit)
    runner = p.start_run()
    until(lambda: "hit your" in p.read("ideas/summary.md"), "the pause")
    assert any(time.strftime("%H:%M", time.gmtime(reset + slack)) in p.read("ideas/summary.md") for slack in (0, 60))
    p.model.script(DONE)
    p.fbatch("resume")
    assert runner.wait(60) == 0
    assert session(p, 0) == session(p, 1)
    assert "touch half.txt" in p.sent()
    assert p.git("diff", "--name-only", "main...fbatch/map") == "half.txt\n"
    assert p.kind == "codex" or set(p.model.keys) == {"Bearer dummy-login"}, "the inherited key was used"
    p.record("limit")


def both_a_plain_429_pauses(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(Refuse(429, {"type": "rate_limit_error", "message": "slow down"}))
    runner = p.start_run()
    until(lambda: "429" in p.read("ideas/summary.md"), "the pause")
    assert (runner.poll(), p.read("ideas/failed.md")) == (None, "")
    p.record("429")


def both_a_401_needs_the_user_and_a_lost_session_starts_afresh(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(shell(p, "touch half.txt"), BAD_KEY)
    p.fbatch("run", status=3)
    assert "Needs you" in p.read("ideas/summary.md")
    assert p.read("ideas/failed.md") == ""
    shutil.rmtree(p.home / (".claude/projects" if p.kind == "claude" else ".codex/sessions"))
    p.model.script(DONE)
    p.fbatch("run")
    assert session(p, 0) != session(p, 2)
    assert "Mend the map." in p.sent()
    p.record("401")
    p.record("lost", 1)


def both_a_bad_model_is_the_workers_fault(p: Project) -> None:
    p.prepare(ITEM, {"model": "nonesuch"})
    error = {"type": "not_found_error", "code": "model_not_found", "message": "The model `nonesuch` does not exist"}
    p.model.script(Refuse(404, error))
    p.fbatch("run", status=3)
    assert "nonesuch" in p.read("ideas/summary.md")
    p.record("bad-model")


def both_a_bad_flag_is_the_workers_fault(p: Project) -> None:
    p.prepare(ITEM, {"args": ["--nonesuch"]})
    p.fbatch("run", status=3)
    assert "--nonesuch" in p.read("ideas/summary.md")
    p.record("bad-flag")


def pauses(p: Project, words: str) -> None:
    """Runs until the worker is paused with `words`, by a pause that ends without the user."""
    runner = p.start_run()
    until(lambda: words in p.read("ideas/summary.md"), "the pause")
    assert (runner.poll(), p.read("ideas/failed.md")) == (None, "")


def both_an_error_in_new_words_is_the_workers(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(Refuse(400, {"type": "invalid_request_error", "message": "The moon is in the way."}))
    pauses(p, "The moon is in the way.")
    p.record("new-words")


def claude_a_spend_cap_pauses_until_its_date(p: Project) -> None:
    day = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 3 * 86400))
    message = f"You have reached your specified API usage limits. You will regain access on {day} at 00:00 UTC."
    p.prepare(ITEM)
    p.model.script(Refuse(400, {"type": "invalid_request_error", "message": message}))
    p.start_run()
    until(lambda: "specified API usage limits" in p.read("ideas/summary.md"), "the pause")
    assert "00:01" in p.read("ideas/summary.md")
    assert p.read("ideas/failed.md") == ""
    p.record("spend-cap")


def codex_a_lack_of_flex_capacity_pauses(p: Project) -> None:
    p.prepare(ITEM)
    error = {"type": "resource_unavailable", "code": "flex_unavailable", "message": "Flex capacity unavailable."}
    p.model.script(Refuse(429, error))
    pauses(p, "Flex capacity unavailable.")
    p.record("flex")


def fails_after_one_call(p: Project) -> None:
    p.fbatch("run", status=1)
    assert len(list(p.calls.glob("*.jsonl"))) == 1
    assert "Map" in p.read("ideas/failed.md")


def both_a_refusal_is_paid_for_once(p: Project) -> None:
    p.prepare(ITEM, attempts=3)
    p.model.script(*[Say("", stop="refusal")] * 6)
    fails_after_one_call(p)
    p.record("refusal")


def codex_a_flagged_request_is_paid_for_once(p: Project) -> None:
    p.prepare(ITEM, attempts=3)
    message = "This request has been flagged for possible cybersecurity risk."
    p.model.script(Refuse(400, {"type": "invalid_request", "code": "cyber_policy", "message": message}))
    fails_after_one_call(p)
    p.record("flagged")


def both_a_prompt_that_is_too_long_is_paid_for_once(p: Project) -> None:
    p.prepare(ITEM, attempts=3)
    message = "prompt is too long: 300000 tokens > 200000 maximum" if p.kind == "claude" else "Your input is too big."
    p.model.script(
        Refuse(400, {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message})
    )
    fails_after_one_call(p)
    p.record("too-long")
