"""The schemas describe what the program really prints and reads, and this package's types follow the schemas."""

import json
import tomllib

import jsonschema
import pytest

from fbatch import _types, blocking


def test_real_output_fits_the_schemas(project, schema):
    client = blocking.Client(**project.options())
    client.wait(client.enqueue("Asks", start=True))
    batch = blocking.run_feynman_batch("Brittle", 2, project.options())
    calls = [
        ("add", ["add", "Later"]),
        ("list", ["list"]),
        ("status", ["status"]),
        ("questions", ["answer", "--list"]),
        ("show", ["show", batch.run_id]),
        ("wait", ["wait", "asks"]),
        ("event", ["events"]),
        ("error", ["show", "nothing"]),
    ]
    for name, arguments in calls:
        lines = project.fbatch("--json", *arguments).splitlines()
        assert lines, name
        for line in lines:
            jsonschema.validate(json.loads(line), schema(name))
    for name, folder in [("status", batch.output_dir.parent), ("iterations-status", batch.output_dir)]:
        jsonschema.validate(json.loads((folder / "STATUS.json").read_text()), schema(name))


def test_the_schemas_of_input_tell_good_from_bad(project, schema):
    config = tomllib.loads((project.root / "fbatch.toml").read_text())
    result = {"summary": "Done", "questions": [{"question": "Which?"}], "a_recipes_field": 1}
    for name, good, bad in [("config", config, {"concurency": 2}), ("worker-result", result, {"lessons": "one"})]:
        jsonschema.validate(good, schema(name))
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(good | bad, schema(name))


@pytest.mark.parametrize(
    ("typed", "file", "definition"),
    [
        (_types.Item, "show", None),
        (_types.Waited, "wait", None),
        (_types.Artifact, "wait", "Artifact"),
        (_types.Attempt, "wait", "AttemptDetail"),
        (_types.Branch, "wait", "BranchDetail"),
        (_types.Check, "wait", "CheckDetail"),
        (_types.Evidence, "wait", "Evidence"),
        (_types.Iteration, "wait", "IterationDetail"),
        (_types.Question, "wait", "OpenQuestion"),
        (_types.Diff, "diff", None),
        (_types.ChangedFile, "diff", "ChangedFile"),
        (_types.Status, "status", None),
        (_types.Progress, "status", "Progress"),
        (_types.StatusItem, "status", "StatusItem"),
        (_types.Event, "event", None),
    ],
)
def test_the_types_promise_only_what_the_schemas_do(schema, typed, file, definition):
    described = schema(file)["$defs"][definition] if definition else schema(file)
    assert typed.__required_keys__ <= set(described["required"])
    assert typed.__optional_keys__ <= set(described["properties"])
