"""What an agent may and may not do."""

import json
import shlex

from model import Say, Use
from project import Project
from steps import DONE, ITEM, shell, write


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
