"""Going on with finished work: a revision, an update, and a takeover by hand."""

import json
import shutil
from contextlib import closing
from pathlib import Path

from model import INPUT_TOKENS, OUTPUT_TOKENS, Json, Reply, Say
from project import Project
from steps import DONE, ITEM, session, shell, with_report
from terminal import Terminal

NOTE = "Add a scale as well."


def show(p: Project, name: str = "map") -> Json:
    item: Json = json.loads(p.fbatch("show", "--json", name))
    return item


def on_branch(p: Project, path: str) -> str:
    return p.git("show", f"{show(p)['branches'][0]['name']}:{path}")


def first_round(p: Project, worker: Json | None = None) -> Path:
    """Runs the item, and returns the folder in which it worked."""
    p.prepare(ITEM, worker)
    p.model.script(shell(p, "pwd > first.txt"), DONE)
    p.fbatch("run")
    return Path(on_branch(p, "first.txt").strip())


def move_checkouts(p: Project) -> None:
    """Has later work done in another folder."""
    p.write("fbatch.toml", p.read("fbatch.toml") + f"\n[git]\nworktrees = {json.dumps(str(p.base / 'other'))}\n")
    p.git("commit", "-qm", "Move the checkouts", "fbatch.toml")


def revise(p: Project) -> Path:
    """Runs a revision, checks its session and its cost, and returns the folder in which it worked."""
    p.fbatch("revise", "map", "--note", NOTE)
    p.model.script(shell(p, "pwd > second.txt"), with_report("It has a scale."))
    p.fbatch("run")

    assert session(p, 0) == session(p, 1)
    assert "pwd > first.txt" in p.sent()
    assert NOTE in p.sent()
    item = show(p)
    assert [branch["files"] for branch in item["branches"]] == [2]
    assert [attempt["tokens"] for attempt in item["attempts"]] == [2 * (INPUT_TOKENS + OUTPUT_TOKENS)] * 2
    if p.kind == "claude":
        first, total = (p.events(call)[-1]["total_cost_usd"] for call in (0, 1))
        assert 0 < first < total
        assert abs(item["cost_usd"] - total) < 1e-6
    return Path(on_branch(p, "second.txt").strip())


def both_a_revision_resumes_and_is_charged_once(p: Project) -> None:
    assert first_round(p) == revise(p)


def both_a_revision_resumes_in_another_checkout(p: Project) -> None:
    old = first_round(p)
    old.mkdir(parents=True, exist_ok=True)
    move_checkouts(p)
    assert revise(p).is_relative_to(p.base / "other")
    assert not (old / "second.txt").exists()


def both_a_revision_starts_afresh_if_the_session_is_gone(p: Project) -> None:
    first_round(p)
    shutil.rmtree(p.home / (".claude/projects" if p.kind == "claude" else ".codex/sessions"))
    p.fbatch("revise", "map", "--note", NOTE)
    p.model.script(shell(p, "touch second.txt"), DONE)
    p.fbatch("run")
    assert all(part in p.sent() for part in ("Mend the map.", "The long answer.", NOTE))
    assert "pwd > first.txt" not in p.sent()
    assert show(p)["branches"][0]["files"] == 2


def both_an_update_resolves_a_conflict(p: Project) -> None:
    p.write("places.txt", "Brest\n")
    p.prepare(ITEM, {"check": ["grep", "-q", "Brest", "places.txt"]})
    p.model.script(shell(p, "echo Cork >> places.txt"), DONE)
    p.fbatch("run")
    p.write("places.txt", "Brest\nDover\n")
    p.git("commit", "-qm", "Add Dover", "places.txt")
    p.fbatch("accept", "map", status=1)

    assert "- [ ] Update" in p.read("ideas/summary.md")
    p.write("ideas/summary.md", p.read("ideas/summary.md").replace("- [ ] Update", "- [x] Update"))
    resolve = "printf 'Brest\\nCork\\nDover\\n' > places.txt"
    p.model.script(shell(p, "cat places.txt"), shell(p, resolve), with_report("Both places are kept."))
    p.fbatch("run")
    assert "<<<<<<< " in p.sent()

    p.fbatch("accept", "map")
    assert p.read("places.txt") == "Brest\nCork\nDover\n"


def skip_first_run_questions(p: Project) -> None:
    if p.kind == "claude":
        settings = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy-key"]},
            "projects": {str(p.root): {"hasTrustDialogAccepted": True}},
        }
        (p.home / ".claude.json").write_text(json.dumps(settings))
        permissions = {"defaultMode": "acceptEdits", "disableAutoMode": "disable"}
        (p.home / ".claude/settings.json").write_text(json.dumps({"permissions": permissions}))
    else:
        config = p.home / ".codex/config.toml"
        if "trust_level" not in config.read_text():
            config.write_text(f'{config.read_text()}\n[projects.{json.dumps(str(p.root))}]\ntrust_level = "trusted"\n')


def take_over(p: Project) -> None:
    def reply() -> Reply:
        if "pwd > first.txt" not in p.sent():
            return Say("This request is no part of the session.")
        return Say("Here is your file.") if "by-hand.txt" in p.sent() else shell(p, "pwd > by-hand.txt")

    skip_first_run_questions(p)
    move_checkouts(p)
    p.model.script(*[reply] * 10)

    with closing(Terminal(p, "takeover", "map")) as terminal:
        terminal.expect("The long answer.")
        terminal.submit("Write down where we are.")
        terminal.expect("Here is your file.")
        terminal.submit("/exit")
        terminal.expect("the changes are saved")
        assert terminal.process.wait(60) == 0
    assert Path(on_branch(p, "by-hand.txt").strip()).is_relative_to(p.base / "other")


def both_a_takeover_goes_on_with_the_session(p: Project) -> None:
    first_round(p)
    take_over(p)


def claude_a_takeover_is_not_given_the_withheld_key(p: Project) -> None:
    p.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    first_round(p, {"billing": "subscription"})
    take_over(p)
    assert set(p.model.keys) == {"Bearer dummy-login"}
