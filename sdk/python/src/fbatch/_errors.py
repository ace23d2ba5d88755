"""What can go wrong. The messages are fbatch's own."""

from ._types import Waited


class FbatchError(Exception):
    """The base of every error."""


class UsageError(FbatchError, ValueError):
    """A bad argument, or an id that no item has."""


class ConfigError(FbatchError):
    """`fbatch.toml` is wrong."""


class RefusedError(FbatchError):
    """A valid request that could not be carried out, such as cancelling what has finished."""


class NotInstalledError(FbatchError):
    """The `fbatch` program could not be found."""


class StalledError(FbatchError):
    """A batch cannot go on until the user acts. It is still queued, under `item["id"]`."""

    def __init__(self, item: Waited) -> None:
        super().__init__(item)
        self.item = item

    def __str__(self) -> str:
        return f"{self.item['id']} is {self.item['state']}: {self.item['reason'] or 'it needs the user'}"
