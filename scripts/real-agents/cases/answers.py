"""The work and the whole answer reach the user."""

import json
import re

from model import Say, Use
from project import Project
from steps import DONE, ITEM, shell, with_report, write


def add_stop_hook(p: Project) -> None:
    """Sends the agent back to work the first time that it stops."""
    once = p.base / "tmp/hook-ran"
    hook = {"type": "command", "command": f"test -e {once} || {{ touch {once}; echo 'Run the linter.' >&2; exit 2; }}"}
    path = p.home / (".claude/settings.json" if p.kind == "claude" else ".codex/hooks.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))


def both_edit_build_and_report(p: Project) -> None:
    p.write("build.py", "open('built.txt', 'w').write('built')\n")
    p.prepare(ITEM)
    p.model.script(
        lambda: write(p, p.worktree() / "map.txt", "mended"),
        shell(p, "python3 build.py"),
        lambda: write(p, p.out() / "notes.txt", "noted"),
        DONE,
    )
    p.fbatch("run")
    assert (p.git("show", "fbatch/map:map.txt"), p.git("show", "fbatch/map:built.txt")) == ("mended\n", "built")
    assert p.git("diff", "--name-only", "main...fbatch/map").split() == ["built.txt", "map.txt"]
    assert p.read("map.txt") == ""
    assert (p.out() / "notes.txt").read_text() == "noted\n"
    assert (p.out() / "output.md").read_text() == "The long answer.\n"
    assert "The map is mended." in p.read("ideas/summary.md")
    assert "North is up." in p.read("ideas/summary.md")
    p.record("edit")


def both_a_question_before_a_stop_hook_is_asked(p: Project) -> None:
    add_stop_hook(p)
    p.prepare(ITEM, {"args": ["--dangerously-bypass-hook-trust"]} if p.kind == "codex" else {})
    asks = with_report("The long analysis.", finished=False, questions=[{"question": "Which bank?"}])
    p.model.script(asks, shell(p, "true"), Say("The linter passes."))
    p.fbatch("run", status=3)
    assert "Which bank?" in p.read("ideas/summary.md")
    assert (p.out() / "output.md").read_text() == "The long analysis.\n\nThe linter passes.\n"
    p.record("stop-hook")


def both_an_answer_with_no_report_outlasts_a_stop_hook(p: Project) -> None:
    add_stop_hook(p)
    p.prepare(ITEM, {"args": ["--dangerously-bypass-hook-trust"]} if p.kind == "codex" else {})
    p.model.script(Say("The long analysis."), shell(p, "true"), Say("The linter passes."))
    p.fbatch("run")
    page = (p.out() / "output.md").read_text()
    assert "The long analysis." in page
    assert "The linter passes." in page
    p.record("stop-hook-plain")


def claude_an_answer_over_the_output_limit_is_kept_whole(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(shell(p, "true"), Say("The first half.", stop="max_tokens"), with_report("The second half."))
    p.fbatch("run")
    assert (p.out() / "output.md").read_text() == "The first half.\n\nThe second half.\n"
    p.record("output-limit")


def codex_an_answer_over_the_output_limit_is_kept_and_not_done(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(Say("The first half.", stop="max_tokens"))
    p.fbatch("run", status=1)
    assert (p.out() / "output.md").read_text() == "The first half.\n"
    p.record("output-limit")


def claude_a_report_that_the_output_limit_cuts_is_read(p: Project) -> None:
    p.prepare(ITEM)
    first, second = with_report("The long analysis.", questions=["Which bank?"]).text.split("ich ba")
    p.model.script(Say(first + "ich", stop="max_tokens"), Say(" ba" + second))
    p.fbatch("run", status=3)
    assert "Which bank?" in p.read("ideas/summary.md")
    p.record("cut-report")


def claude_work_that_ends_at_the_cap_is_done(p: Project) -> None:
    p.prepare(ITEM, item_budget_usd=0.001)
    p.model.script(DONE)
    p.fbatch("run")
    assert p.events(0)[-1]["subtype"] == "error_max_budget_usd"
    assert (p.out() / "output.md").read_text() == "The long answer.\n"
    p.record("done-at-budget")


def claude_work_that_ends_at_the_last_turn_is_done(p: Project) -> None:
    add_stop_hook(p)
    p.prepare(ITEM, {"args": ["--max-turns", "1"]})
    p.model.script(DONE, shell(p, "true"), shell(p, "true"))
    p.fbatch("run")
    assert p.events(0)[-1]["subtype"] == "error_max_turns"
    assert (p.out() / "output.md").read_text() == "The long answer.\n"
    p.record("done-at-turns")


def both_a_long_command_is_not_silence(p: Project) -> None:
    p.prepare(ITEM, {"idle_timeout": "12s"})
    command = "python3 -c 'import time; time.sleep(20)' && touch built.txt"
    if p.kind == "claude":
        p.model.script(shell(p, command), DONE)
    else:
        p.model.script(Use("exec_command", {"cmd": command, "yield_time_ms": 30000}), DONE)
    p.fbatch("run")
    assert p.git("diff", "--name-only", "main...fbatch/map") == "built.txt\n"
    p.record("long-command")


def codex_returning_to_a_long_command_is_not_silence(p: Project) -> None:
    """The wait gives no event, so the stream is the same as with a server that was left running."""

    def wait_for_build() -> Use:
        number = re.findall(r"session ID (\d+)", p.sent())[0]
        return Use("write_stdin", {"session_id": int(number), "chars": "", "yield_time_ms": 30000})

    p.prepare(ITEM, {"idle_timeout": "12s"})
    build = Use("exec_command", {"cmd": "sleep 22 && touch built.txt", "yield_time_ms": 500})
    p.model.script(build, shell(p, "true"), wait_for_build, DONE)
    p.fbatch("run")
    assert p.git("diff", "--name-only", "main...fbatch/map") == "built.txt\n"
    commands = [event["type"] for event in p.events(0) if event["type"].startswith("item.")][:-1]
    assert commands == ["item.started", "item.started", "item.completed", "item.completed"]
