"""`fbatch mcp`, with the official client: by the handshake, and by the revision that has none."""

import pytest
from mcp import Client, StdioServerParameters

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("mode", ["legacy", "auto"])]


def connect(project, mode):
    server = StdioServerParameters(command=project.binary, args=["mcp"], cwd=project.root, env=project.env)
    return Client(server, mode=mode)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def test_work_outlives_the_server(project, mode):
    async with connect(project, mode) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto")
        names = " ".join(tool.name for tool in (await client.list_tools()).tools)
        assert names == "enqueue run_feynman_batch get_status get_result list_questions answer cancel revise diff"
        added = await call(client, "enqueue", title="Holds", priority="high", start=True)
    (project.root / "go").touch()
    async with connect(project, mode) as client:
        result = await call(client, "get_result", id=added["id"], wait_s=100)
        assert result["state"] == "completed" and "moon" in result["output"]
        (resource,) = (await client.list_resources()).resources
        assert "1 completed" in (await client.read_resource(resource.uri)).contents[0].text


async def test_a_batch_tells_of_its_progress(project, mode):
    told = []

    async def hear(_progress, _total, message):
        told.append(message)
        (project.root / "go").touch()

    async with connect(project, mode) as client:
        result = await client.call_tool(
            "run_feynman_batch", {"topic": "Holds", "iterations": 3}, progress_callback=hear
        )
    batch = result.structured_content
    assert [one["state"] for one in batch["iterations"]] == ["completed"] * 3
    assert batch["id"] in told[0]


async def test_questions_cancellation_and_the_shell(project, mode):
    async with connect(project, mode) as client:
        await call(client, "enqueue", title="Asks", start=True)
        assert (await call(client, "get_result", id="asks", wait_s=100))["state"] == "waiting"
        (question,) = (await call(client, "list_questions"))["questions"]
        await call(client, "answer", id=question["id"], option="metric", start=True)
        assert (await call(client, "get_result", id="asks", wait_s=100))["state"] == "completed"
        await call(client, "enqueue", title="Holds", start=True)
        assert (await call(client, "cancel", id="holds"))["state"] == "cancelled"
        refusal = await client.call_tool("enqueue", {"title": "Run", "worker": "sh"})
        assert refusal.is_error and "allow_shell" in refusal.content[0].text
        assert (await call(client, "get_status"))["progress"]["total"] == 2
