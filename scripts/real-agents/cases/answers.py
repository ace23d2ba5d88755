"""The work and the whole answer reach the user."""

from project import Project
from steps import DONE, ITEM, shell, write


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
