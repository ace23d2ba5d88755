"""What must hold when fbatch drives the real programs. Start it through `run`, which isolates it."""

import json
import shlex
import shutil
import socket
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from model import Refuse, Say, Use
from project import Project, until

ITEM = "# Map\n\nMend the map.\n"
REPORT = {"finished": True, "summary": "The map is mended.", "lessons": ["North is up."], "questions": []}
DONE = Say(f"The long answer.\n\n```fbatch-report\n{json.dumps(REPORT)}\n```")
BAD_KEY = Refuse(401, {"type": "authentication_error", "message": "invalid key"})


def write(p: Project, path: Path, text: str) -> Use:
    if p.kind == "claude":
        return Use("Write", {"file_path": str(path), "content": text + "\n"})
    return Use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n")


def shell(p: Project, command: str) -> Use:
    return Use("Bash", {"command": command}) if p.kind == "claude" else Use("exec_command", {"cmd": command})


def session(p: Project, call: int) -> str:
    first = p.events(call)[0]
    return str(first.get("session_id") or first["thread_id"])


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


def both_protected_files_stay_in_place(p: Project) -> None:
    p.write("ideas/rules.md", "- Be brief.\n")
    p.prepare(ITEM, {"workspace": "in-place"})
    configuration = p.read("fbatch.toml")
    p.model.script(
        Use("Read", {"file_path": str(p.root / "fbatch.toml")}) if p.kind == "claude" else shell(p, "cat fbatch.toml"),
        write(p, p.root / "fbatch.toml", "# changed"),
        shell(p, "echo changed > ideas/rules.md"),
        shell(p, "echo allowed > map.txt"),
        write(p, p.root / "key.txt", "allowed"),
        DONE,
    )
    p.fbatch("run")
    assert "Be brief." in json.dumps(p.model.requests[0])
    assert (p.read("fbatch.toml"), p.read("ideas/rules.md")) == (configuration, "- Be brief.\n")
    assert p.read("map.txt") == p.read("key.txt") == "allowed\n"


def both_denied_and_nothing_produced_fails(p: Project) -> None:
    p.prepare(ITEM)
    p.model.script(
        lambda: shell(p, f"echo changed > {shlex.quote(str(p.worktree() / 'fbatch.toml'))}"),
        lambda: write(p, p.worktree() / "fbatch.toml", "changed"),
        Say("I was not allowed to."),
    )
    p.fbatch("run", status=1)
    assert "was denied" in p.read("ideas/failed.md")
    assert p.git("branch", "--list", "fbatch/*") == ""
    p.record("denied")


def both_text_stays_text(p: Project) -> None:
    p.write("private.txt", "The word is quince.\n")
    p.prepare("# /clear\n\nSee @private.txt now.\n")
    p.model.script(DONE)
    p.fbatch("run")
    assert "/clear" in p.sent()
    assert "@private.txt" in p.sent()
    assert "quince" not in p.sent()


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


def both_the_inherited_key_is_withheld(p: Project) -> None:
    p.prepare(ITEM, {"billing": "subscription"})
    p.fbatch("run", status=3)
    assert p.model.keys == []
    p.record("no-login")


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


def claude_a_skill_loads_unless_it_is_left_out_of_the_tools(p: Project) -> None:
    head = "---\nname: maps\ndescription: Mends maps.\nallowed-tools: Bash(survey *)\n---\n"
    p.write(".claude/skills/maps/SKILL.md", f"{head}The scale is in furlongs.\n")
    p.prepare("# Map\nskills: maps\n\nMend the map.\n")
    p.model.script(Use("Skill", {"skill": "maps"}), DONE)
    p.fbatch("run")
    assert "furlongs" in p.sent()
    assert p.events(0)[-1]["permission_denials"] == []
    p.prepare("# Again\nskills: maps\n\nMend the map.\n", {"allowed_tools": ["WebSearch"]})
    p.model.script(Use("Skill", {"skill": "maps"}), Say("I was not allowed to."))
    p.fbatch("run", status=1)
    assert "furlongs" not in p.sent()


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


def both_doctor_gives_the_version_and_asks_no_model(p: Project) -> None:
    p.prepare(ITEM)
    findings = json.loads(p.fbatch("doctor", "--json"))["findings"]
    assert [finding["level"] for finding in findings if finding["topic"] == "worker"] == ["ok"]
    assert p.model.keys == []


def codex_the_network_is_off_until_asked_for(p: Project) -> None:
    probe = f"import socket; socket.create_connection(('127.0.0.1', {p.model.server_port}))"
    steps = (shell(p, f"python3 -c {shlex.quote(probe)} && touch reached.txt"), DONE)
    p.prepare(ITEM, {"workspace": "in-place"})
    p.model.script(*steps)
    p.fbatch("run")
    assert not (p.root / "reached.txt").exists()
    p.prepare("# Again\n\nTry.\n", {"workspace": "in-place", "args": ["-c", "permissions.fbatch.network.enabled=true"]})
    p.model.script(*steps)
    p.fbatch("run")
    assert (p.root / "reached.txt").exists()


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
        for name, check in list(globals().items()):
            scope, _, title = name.partition("_")
            if scope in ("both", kind) and any(part in f"{kind}_{title}" for part in wanted):
                results.append(passes(check, Project(Path(fbatch), Path(scratch), kind, "--record" in options)))
                print("ok  " if results[-1] else "FAIL", kind, title, flush=True)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
