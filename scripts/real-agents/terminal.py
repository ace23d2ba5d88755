"""An fbatch on a terminal of its own, for the cases in which an agent talks to the user."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
from collections.abc import Callable

from project import Project, until

ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
# What a terminal answers when it is asked where its cursor is, and what it is.
REPLIES = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class Terminal:
    def __init__(self, p: Project, *arguments: str) -> None:
        self.keyboard, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
        self.output = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", p.binary, *arguments],
            cwd=p.root,
            env={**p.env, "TERM": "xterm-256color"},
            stdin=device,
            stdout=device,
            stderr=device,
        )
        self.device = device

    def close(self) -> None:
        """Hangs up, which ends whatever still runs there."""
        os.close(self.device)
        os.close(self.keyboard)
        self.process.wait(60)

    def read(self) -> None:
        while select.select([self.keyboard], [], [], 0)[0]:
            new = os.read(self.keyboard, 65536)
            self.output += new
            for query, reply in REPLIES.items():
                os.write(self.keyboard, reply * new.count(query))

    def text(self) -> str:
        return ESCAPE.sub(b"", self.output).decode(errors="replace")

    def until(self, condition: Callable[[], object], what: str) -> None:
        try:
            until(lambda: self.read() or condition(), what)
        except AssertionError as error:
            error.add_note(" ".join(self.text().split())[-2000:])
            raise

    def expect(self, words: str) -> None:
        """Waits for `words`. Spaces do not count, since an agent may move the cursor in their place."""
        self.until(lambda: "".join(words.split()) in "".join(self.text().split()), repr(words))

    def submit(self, line: str) -> None:
        """Pastes `line`, and presses Enter once it shows."""
        os.write(self.keyboard, b"\x1b[200~" + line.encode() + b"\x1b[201~")
        self.expect(line)
        os.write(self.keyboard, b"\r")
