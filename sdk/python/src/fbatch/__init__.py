"""Hand work to fbatch, follow it and collect the results. `fbatch.blocking` has the same without `await`."""

from . import blocking
from ._client import Client
from ._errors import ConfigError, FbatchError, NotInstalledError, RefusedError, StalledError, UsageError
from ._feynman import BatchOptions, BatchResult, IterationResult, ProgressEvent, run_feynman_batch
from ._types import Diff, EntryOptions, Event, Item, State, Status, Waited

__all__ = [
    "BatchOptions",
    "BatchResult",
    "Client",
    "ConfigError",
    "Diff",
    "EntryOptions",
    "Event",
    "FbatchError",
    "Item",
    "IterationResult",
    "NotInstalledError",
    "ProgressEvent",
    "RefusedError",
    "StalledError",
    "State",
    "Status",
    "UsageError",
    "Waited",
    "blocking",
    "run_feynman_batch",
]
