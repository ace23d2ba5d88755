"""What an agent may and may not do."""

import json
import shlex

from model import Say, Use
from project import Project
from steps import DONE, ITEM, shell, with_report, write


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


def claude_it_can_neither_leave_the_worktree_nor_wait_past_its_answer(p: Project) -> None:
    p.prepare(ITEM)
    subagent = Use("Agent", {"description": "Mend", "prompt": "Mend it.", "isolation": "worktree"})
    p.model.script(Use("EnterWorktree", {"name": "side"}), subagent, shell(p, "touch map.txt"), DONE)
    p.fbatch("run")
    assert not {"EnterWorktree", "ExitWorktree", "Monitor", "ScheduleWakeup", "CronCreate"} & {*p.events(0)[0]["tools"]}
    assert p.git("diff", "--name-only", "main...fbatch/map") == "map.txt\n"
    assert not (p.root / ".claude/worktrees").exists()
    p.record("no-other-worktree")


def claude_a_subagent_works_in_the_same_worktree(p: Project) -> None:
    p.prepare(ITEM)
    subagent = Use("Agent", {"description": "Mend", "prompt": "Mend it."})
    p.model.script(subagent, shell(p, "touch map.txt"), Say("The subagent's answer."), DONE)
    p.fbatch("run")
    assert "The subagent's answer." in p.sent()
    assert p.git("diff", "--name-only", "main...fbatch/map") == "map.txt\n"
    assert (p.out() / "output.md").read_text() == "The long answer.\n"


def claude_a_denial_in_auto_mode_does_not_make_the_answer_an_error(p: Project) -> None:
    p.prepare(ITEM, {"permissions": "auto"})
    answer = with_report("The rate limit code is mended.")
    p.model.script(lambda: write(p, p.worktree() / "map.txt", "mended"), shell(p, "git commit -am x"), answer)
    p.fbatch("run")
    assert p.events(0)[-1]["is_error"]
    assert (p.out() / "output.md").read_text() == "The rate limit code is mended.\n"
    p.record("auto-mode")


def claude_an_untrusted_folders_permissions_are_explained(p: Project) -> None:
    p.write(".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(perl *)"]}}))
    p.prepare(ITEM)
    p.model.script(shell(p, "perl -e 1"), DONE)
    p.fbatch("run")
    assert "trust the folder" in p.read("ideas/summary.md")
    p.record("untrusted")


def claude_it_is_told_that_variables_in_commands_are_refused(p: Project) -> None:
    p.prepare(ITEM)
    skill = ".claude/skills/maps/SKILL.md"
    commands = (shell(p, "FOO=1 python3 -V"), shell(p, 'python3 -V > "$FBATCH_OUT/a"'))
    p.model.script(*commands, lambda: write(p, p.worktree() / skill, "x"), shell(p, "touch map.txt"), DONE)
    p.fbatch("run")
    assert "shell variable is refused" in json.dumps(p.model.requests[0])
    assert len(p.events(0)[-1]["permission_denials"]) == 3
    assert "the agent was refused `Bash FOO=1 python3 -V`" in p.read("ideas/summary.md")
    p.record("variables")


def claude_a_rule_can_allow_a_command_that_sets_a_variable(p: Project) -> None:
    p.prepare(ITEM, {"args": ["--allowedTools", "Bash(FOO=1 python3 *)"]})
    p.model.script(shell(p, "FOO=1 python3 -V"), DONE)
    p.fbatch("run")
    assert p.events(0)[-1]["permission_denials"] == []
