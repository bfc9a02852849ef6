"""A cell's outputs: writing to them, and how often."""

import os
import sys
import time
from typing import TYPE_CHECKING, Any

from nbprovider.notebook.page.marks import Role, mark
from nbprovider.notebook.render.other_hosts import with_styles
from nbprovider.redaction import mask
from nbprovider.report import encodable
from nbprovider.runtime.stopping import uninterrupted

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_SHORTEST_INTERVAL = 0.05
# An update is due once the new text is worth this many times its size in resent text.
_RESEND_FACTOR = 16
_LARGEST_SHARE_OF_TIME = 0.2


def shows_html(shell: "InteractiveShell") -> bool:
    return getattr(shell, "kernel", None) is not None


def is_captured(shell: "InteractiveShell") -> bool:
    """Under `%%capture`, nothing that is drawn reaches the page."""
    from IPython.core.displaypub import CapturingDisplayPublisher

    return shows_html(shell) and isinstance(shell.display_pub, CapturingDisplayPublisher)


def messages_sent(shell: "InteractiveShell") -> int:
    """Rises when anything prints or displays. Stays at 0 in a kernel that keeps no count."""
    sys.stdout.flush()
    sys.stderr.flush()
    return getattr(getattr(shell.display_pub, "session", None), "message_count", 0)


class Output:
    """One output, which appears when it is first written and is then updated in place."""

    def __init__(self, shell: "InteractiveShell", metadata: dict[str, Any] | None = None) -> None:
        self._shell = shell
        # It never changes, or VS Code would write all the cell's outputs again.
        self._metadata = metadata
        self._id = os.urandom(8).hex()
        self._content = ("", "")
        self.exists = False

    @property
    def text(self) -> str:
        return encodable(self._content[1])

    def write(self, html: str, text: str) -> int:
        """Returns the number of characters sent."""
        # A model can repeat a key that it was given in an image or a prompt.
        html, text = mask(html), mask(text)
        if (html, text) == self._content:
            return 0
        # A front end that finds the HTML empty falls back to other types, or to an error.
        data = {"text/html": with_styles(encodable(html)) or "<div></div>", "text/plain": encodable(text)}
        # What we believe is on screen must be what was sent.
        with uninterrupted():
            self._shell.display_pub.publish(
                data, self._metadata, transient={"display_id": self._id}, update=self.exists
            )
            self._content, self.exists = (html, text), True
        return len(html) + len(text)


class TurnOutputs:
    """Makes the outputs of one answer. They carry its id, by which the page is read later."""

    def __init__(self, shell: "InteractiveShell", turn_id: str, ends_with: Role = "footer") -> None:
        self._shell, self.turn_id = shell, turn_id
        self._ends_with = ends_with
        self._of_answer: list[Output] = []

    @property
    def text(self) -> str:
        """Of the answer, as the page has it."""
        return "".join([output.text for output in self._of_answer])

    def new(self, role: Role = "answer") -> Output:
        """Only a footer makes it a finished turn."""
        role = self._ends_with if role == "footer" else role
        output = Output(self._shell, mark(self.turn_id, role))
        if role == "answer":
            self._of_answer.append(output)
        return output


class Pace:
    """Spaces updates so that their cost follows the text that arrives, however large the output is."""

    def __init__(self, characters_per_second: int) -> None:
        self._rate = characters_per_second
        self._earliest = self._latest = self._worthwhile_size = 0.0

    def due(self, size: int) -> bool:
        now = time.monotonic()
        return now >= self._latest or (now >= self._earliest and size >= self._worthwhile_size)

    def record(self, began: float, sent: int, size: int) -> None:
        """After an update that sent `sent` characters, when `size` had arrived in all."""
        now = time.monotonic()
        self._earliest = began + max(_SHORTEST_INTERVAL, (now - began) / _LARGEST_SHARE_OF_TIME)
        self._latest = max(self._earliest, now + sent / self._rate)
        self._worthwhile_size = size + sent / _RESEND_FACTOR
