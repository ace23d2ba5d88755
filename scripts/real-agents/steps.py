"""The item, replies and tool calls that the cases share."""

import json
from pathlib import Path

from model import Refuse, Say, Use
from project import Project

ITEM = "# Map\n\nMend the map.\n"
REPORT = {"finished": True, "summary": "The map is mended.", "lessons": ["North is up."], "questions": []}
DONE = Say(f"The long answer.\n\n```fbatch-report\n{json.dumps(REPORT)}\n```")
BAD_KEY = Refuse(401, {"type": "authentication_error", "message": "invalid key"})


def with_report(answer: str, **fields: object) -> Say:
    return Say(f"{answer}\n\n```fbatch-report\n{json.dumps({**REPORT, **fields})}\n```")


def write(p: Project, path: Path, text: str) -> Use:
    if p.kind == "claude":
        return Use("Write", {"file_path": str(path), "content": text + "\n"})
    return Use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n")


def shell(p: Project, command: str) -> Use:
    return Use("Bash", {"command": command}) if p.kind == "claude" else Use("exec_command", {"cmd": command})


def session(p: Project, call: int) -> str:
    first = p.events(call)[0]
    return str(first.get("session_id") or first["thread_id"])
