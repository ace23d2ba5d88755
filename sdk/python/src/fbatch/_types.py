"""fbatch's JSON, as its schemas describe it. A newer program may add fields."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

State = Literal["queued", "blocked", "running", "waiting", "completed", "failed", "cancelled", "skipped"]


class EntryOptions(TypedDict, total=False):
    """The options of an inbox entry. `timeout` is for one attempt: seconds, or a duration such as "30m"."""

    id: str
    priority: int | Literal["high", "medium", "low"]
    after: Sequence[str]
    repeat: bool
    worker: str
    recipe: str
    timeout: float | str
    attempts: int
    iterations: int
    synthesis: bool
    each: str
    skills: Sequence[str]
    budget_usd: float
    concurrency: int


class Artifact(TypedDict):
    path: str
    bytes: int
    oversized: NotRequired[bool]


class Branch(TypedDict):
    name: str
    target: str | None
    base: str
    tip: str
    files: int
    insertions: int
    deletions: int
    decision: Literal["merged", "rejected"] | None


class Question(TypedDict):
    id: str
    question: str
    options: list[str]
    file: NotRequired[str]


class Check(TypedDict):
    command: list[str]
    exit_status: int | None


class Evidence(TypedDict):
    """A fact that fbatch established itself. A newer program may add kinds."""

    kind: str
    level: Literal["ok", "warning"]
    message: str


class Attempt(TypedDict):
    task: str
    worker: str
    started_at: str
    ended_at: str | None
    outcome: str
    elapsed_s: float
    cpu_s: float
    peak_memory_kib: int
    cost_usd: float | None
    cost_is_estimate: bool
    tokens: int | None
    session_id: str | None
    check: Check | None
    log: str


class Iteration(TypedDict):
    iteration: int
    state: State
    reason: str | None
    result: str | None
    started_at: str | None
    ended_at: str | None
    elapsed_s: float
    cost_usd: float | None
    artifacts: list[Artifact]


class Item(TypedDict):
    """All about one item. Its paths are from `root`."""

    id: str
    title: str
    section: str
    body: str
    source: str
    state: State
    reason: str | None
    result: str | None
    evidence: list[Evidence]
    run_id: str | None
    root: str
    folder: str | None
    report: str | None
    artifacts: list[Artifact]
    branches: list[Branch]
    questions: list[Question]
    iterations: list[Iteration]
    cost_usd: float | None
    elapsed_s: float
    attempts: list[Attempt]


class Waited(Item):
    timed_out: bool


class ChangedFile(TypedDict):
    path: str
    old_path: str | None
    insertions: int
    deletions: int
    binary: bool


# The functional form, since `from` is a keyword.
_Range = TypedDict("_Range", {"from": str, "to": str})


class Diff(_Range):
    """What an item's branch changes. `from` and `to` are the two ids that `git diff` would take."""

    id: str
    title: str
    branch: str
    target: str | None
    review: str | None
    builds_on: list[str]
    conflicts: list[str]
    files: list[ChangedFile]
    patch: str
    truncated: bool


class Progress(TypedDict):
    completed: int
    failed: int
    running: int
    waiting: int
    queued: int
    total: int


class StatusItem(TypedDict):
    id: str
    title: str
    state: State
    attempts: int
    cost_usd: float | None


class Status(TypedDict):
    """The latest run, and all that is queued."""

    run_id: str | None
    status: Literal["idle", "running", "completed", "partial", "failed"]
    started_at: str | None
    completed_at: str | None
    cost_usd: float
    estimated_usd: float
    attempts_of_unknown_cost: int
    eta_s: int | None
    progress: Progress
    items: list[StatusItem]


class Event(TypedDict):
    """One thing that happened. Skip types that you do not know."""

    position: str
    time: str
    type: str
    id: str | None
    title: str | None
    state: State | None
    task: str | None
    iteration: int | None
    iteration_state: State | None
    attempt: int | None
    worker: str | None
    outcome: str | None
    cost_usd: float | None
    message: str
