import asyncio
import os
import signal
import subprocess
import threading
from pathlib import Path

import jsonschema
import nbformat
import pytest
from nbclient import NotebookClient

import fbatch
from fbatch import blocking

pytestmark = pytest.mark.anyio


async def test_three_iterations_run_with_progress_events(project):
    seen = []
    batch = await fbatch.run_feynman_batch("Tides & waves", 3, project.options(concurrency=1, on_progress=seen.append))
    steps = [step for n in (1, 2, 3) for step in (("iteration-start", n, n - 1), ("iteration-complete", n, n))]
    assert [(e.type, e.iteration, e.completed) for e in seen] == [("start", None, 0), *steps, ("complete", None, 3)]
    assert (batch.completed, batch.failed, len(batch.iterations)) == (3, 0, 3)
    assert batch.report_path == batch.output_dir / "REPORT.md" and "waves" in batch.report_path.read_text()
    for one in batch.iterations:
        assert one.status == "completed" and one.started_at <= one.completed_at and "moon" in one.output
        assert [f"iteration {one.iteration}" in path.read_text() for path in one.artifacts if path.stem == "notes"] == [
            True
        ]


async def test_a_failed_iteration_is_counted_once_and_results_are_copied(project):
    seen, copies = [], project.root / "copies"
    options = project.options(max_retries=2, timeout=60, output_dir=copies, on_progress=seen.append)
    batch = await fbatch.run_feynman_batch("Brittle", 3, options)
    assert (batch.completed, batch.failed) == (2, 1) and "the kiln is cold" in batch.iterations[1].error
    assert [event.iteration for event in seen if event.type == "iteration-failed"] == [2]
    assert batch.report_path == copies / batch.run_id / "REPORT.md" and batch.report_path.exists()


async def test_the_same_topic_at_the_same_time_gives_two_batches(project):
    one, other = await asyncio.gather(*(fbatch.run_feynman_batch("Tides", 1, project.options()) for _ in range(2)))
    assert one.output_dir != other.output_dir and one.completed == other.completed == 1


async def test_a_cancellation_cancels_a_batch_even_while_it_is_being_queued(project):
    task = asyncio.create_task(fbatch.run_feynman_batch("Holds", 2, project.options()))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    status = await fbatch.Client(**project.options()).status()
    assert [item["state"] for item in status["items"]] == ["cancelled"]


async def test_a_question_stalls_a_batch(project):
    with pytest.raises(fbatch.StalledError, match="waits for your answer") as stalled:
        await fbatch.run_feynman_batch("Asks", 1, project.options())
    client, item = fbatch.Client(**project.options()), stalled.value.item
    await client.answer(item["questions"][0]["id"], option=1)
    await client.start()
    assert (await client.wait(item["id"]))["state"] == "completed"


def test_the_blocking_client_queues_waits_follows_and_cancels(project):
    client = blocking.Client(**project.options())
    title, body = "--Echo $HOME\u2028é", "worker: sh\n" + "long " * 60_000 + "end"
    item = client.wait(client.enqueue(title, body, start=True, priority=-1, budget_usd=2))
    assert Path(item["root"], item["report"]).read_text() == f"{title}\n\n{body}\n"
    events = list(client.events(item["id"]))
    assert [event["type"] for event in events] == ["queued", "attempt_started", "attempt_ended", "finished"]
    assert list(client.events(after=events[2]["position"])) == events[3:]

    held = client.enqueue("Holds", start=True, after=[item["id"]])
    next(event for event in client.events(follow=True) if event["id"] == held and event["attempt"])
    assert client.wait(held, 0.05)["timed_out"] and client.show(held)["state"] == "running"
    client.cancel(held)
    assert client.wait(held)["state"] == "cancelled"
    with pytest.raises(fbatch.RefusedError, match="finished already"):
        client.cancel(held)
    assert "fbatch" not in [thread.name for thread in threading.enumerate()]


def test_an_interrupt_cancels_a_blocking_batch(project):
    def interrupt(event):
        if event.type == "iteration-start":
            os.kill(os.getpid(), signal.SIGINT)

    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        blocking.run_feynman_batch("Holds", 1, project.options(on_progress=interrupt))
    assert [item["state"] for item in blocking.Client(**project.options()).status()["items"]] == ["cancelled"]


def test_both_forms_work_in_a_jupyter_kernel(project):
    sources = [
        "import fbatch; options = {'on_progress': lambda event: print(event.type)}",
        "print(fbatch.blocking.run_feynman_batch('Tides', 3, options).completed)",
        "print((await fbatch.run_feynman_batch('Waves', 3, options)).completed)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, kernel_name="python3", timeout=120).execute(cwd=str(project.root), env=project.env)
    for cell in notebook.cells[1:]:
        printed = "".join(output["text"] for output in cell.outputs).split()
        assert printed.count("iteration-complete") == 3 and printed[-2:] == ["complete", "3"]


@pytest.mark.parametrize(
    ("topic", "iterations", "more", "error", "words"),
    [
        ("Tides", 0, {}, fbatch.UsageError, "`iterations` cannot be `0`"),
        ("Tides", 1, {"worker": "tset"}, fbatch.UsageError, "did you mean `test`"),
        ("Tides", 1, {"paralel": 2}, fbatch.UsageError, "unexpected argument '--paralel'"),
        ("Tides", 1, {"model": "large"}, fbatch.UsageError, r"set `model` in a \[workers"),
        ("", 1, {}, fbatch.UsageError, "title must be one line"),
        ("a\0b", 1, {}, fbatch.UsageError, "cannot be given"),
        ("Tides", 1, {"cwd": "absent"}, fbatch.UsageError, "is not a folder"),
        ("Tides", 1, {"binary": "./absent"}, fbatch.NotInstalledError, "pip install"),
    ],
)
def test_errors_are_typed_and_say_the_mend(project, topic, iterations, more, error, words):
    with pytest.raises(error, match=words):
        blocking.run_feynman_batch(topic, iterations, project.options(**more))
    assert not (project.root / "ideas" / "pending.md").exists()


async def test_a_bad_configuration_is_its_own_error(project):
    (project.root / "fbatch.toml").write_text("concurency = 2\n")
    with pytest.raises(fbatch.ConfigError, match="did you mean `concurrency`"):
        await fbatch.Client(**project.options()).status()


def test_an_item_is_revised_and_its_diff_is_read(project, schema):
    config = project.root / "fbatch.toml"
    config.write_text(config.read_text().replace("[workers.test]\n", '[workers.test]\nworkspace = "worktree"\n'))
    (project.root / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=project.root, env=project.env, check=True)
    client = blocking.Client(**project.options())
    id = client.enqueue("Draws", start=True)
    client.wait(id)

    client.revise(id, "--and a scale")
    client.start()
    assert client.wait(id)["state"] == "completed"

    whole, last = client.diff(id), client.diff(id, last=True)
    jsonschema.validate(whole, schema("diff"))
    assert [file["path"] for file in whole["files"]] == ["map.txt", "scale.txt"]
    assert "+1:100" in last["patch"] and "+Brest" not in last["patch"]
    assert client.diff(id, stat=True)["patch"] == ""
