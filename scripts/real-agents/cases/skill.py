"""An agent hands work to fbatch, as the skill teaches it."""

import shlex

from project import Project
from steps import DONE, ITEM, shell


def codex_add_start_says_that_the_sandbox_ends_its_runner(p: Project) -> None:
    other = p.base / "tmp/other"
    (other / "ideas").mkdir(parents=True)
    (other / "fbatch.toml").write_text('[workers.cat]\ncommand = ["cat"]\n')
    p.prepare(ITEM)
    p.model.script(shell(p, shlex.join([str(p.binary), "-C", str(other), "add", "--start", "Later"])), DONE)
    p.fbatch("run")
    assert "no runner was started" in p.sent(), p.sent()[-600:]
    assert "Later" in (other / "ideas/pending.md").read_text()
    p.record("add-start")
