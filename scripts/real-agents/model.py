"""A scripted model on loopback. It speaks Anthropic's Messages API and OpenAI's Responses API."""

import json
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
# What the Responses API calls the reasons for which a message ends early.
INCOMPLETE_REASONS = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


@dataclass
class Say:
    """A message. `stop` is why it ends, by the Messages API's name for that."""

    text: str
    stop: str = "end_turn"


@dataclass
class Use:
    """A tool call. Text as the input makes it a free-form call, which only the Responses API has."""

    tool: str
    input: Json | str


@dataclass
class Refuse:
    """An HTTP error. It is repeated for as long as it is the last reply of the script."""

    status: int
    error: Json
    headers: dict[str, str] = field(default_factory=dict)


Reply = Say | Use | Refuse
# A function is called when its turn comes, for a reply that depends on a path that fbatch chooses.
Step = Reply | Callable[[], Reply]


def messages_events(reply: Say | Use, model: str, number: int) -> list[Json]:
    block: Json
    if isinstance(reply, Say):
        block, stop = {"type": "text", "text": ""}, reply.stop
        delta = {"type": "text_delta", "text": reply.text}
    else:
        block, stop = {"type": "tool_use", "id": f"toolu_{number}", "name": reply.tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.input)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def responses_events(reply: Say | Use, number: int) -> list[Json]:
    item: Json
    if isinstance(reply, Say):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
    elif isinstance(reply.input, str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": reply.tool, "input": reply.input}
    else:
        arguments = json.dumps(reply.input)
        item = {"type": "function_call", "call_id": f"call_{number}", "name": reply.tool, "arguments": arguments}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    ending: Json = {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}
    if isinstance(reply, Say) and reply.stop in INCOMPLETE_REASONS:
        ending["type"] = "response.incomplete"
        ending["response"]["incomplete_details"] = {"reason": INCOMPLETE_REASONS[reply.stop]}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": {"id": f"item_{number}", **item}},
        ending,
    ]


class Model(ThreadingHTTPServer):
    """Answers each request with the next step of its script, and keeps the requests."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps: deque[Step] = deque()
        self.requests: list[Json] = []
        self.keys: list[str] = []
        self.headers: dict[str, str] = {}
        # On a terminal, an agent makes requests of its own, as for a title, beside those of the conversation.
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *steps: Step) -> None:
        self.steps = deque(steps)
        self.requests = []

    def next_reply(self) -> Reply:
        if not self.steps:
            return Refuse(400, {"type": "invalid_request_error", "message": "the mock's script has ended"})
        step = self.steps.popleft()
        if isinstance(step, Refuse) and not self.steps:
            self.steps.append(step)
        return step() if callable(step) else step


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_GET(self) -> None:
        """Makes Codex's built-in provider give up on WebSockets at once."""
        self.send_error(426 if self.headers["Upgrade"] else 404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path not in ("/v1/messages", "/v1/responses"):
            self.send_error(404)
            return
        with self.server.lock:
            self.server.requests.append(request)
            self.server.keys.append(self.headers["X-Api-Key"] or self.headers["Authorization"] or "")
            reply, number = self.server.next_reply(), len(self.server.keys)
        if isinstance(reply, Refuse):
            body = json.dumps({"type": "error", "error": reply.error})
            self.answer(reply.status, body, {"Content-Type": "application/json", **reply.headers})
            return
        is_messages = path == "/v1/messages"
        events = messages_events(reply, request["model"], number) if is_messages else responses_events(reply, number)
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.answer(200, body, {"Content-Type": "text/event-stream", **self.server.headers})

    def answer(self, status: int, body: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body.encode()))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""
