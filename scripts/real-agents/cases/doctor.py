"""What `fbatch doctor` finds."""

import json

from project import Project
from steps import ITEM


def both_doctor_gives_the_version_and_asks_no_model(p: Project) -> None:
    p.prepare(ITEM)
    findings = json.loads(p.fbatch("doctor", "--json"))["findings"]
    assert [finding["level"] for finding in findings if finding["topic"] == "worker"] == ["ok"]
    assert p.model.keys == []
