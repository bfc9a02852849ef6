"""Splitting a byte stream into lines, and lines into server-sent events."""

import json

MAX_EVENT_BYTES = 32 * 2**20


class EventTooLarge(Exception):
    pass


class Lines:
    """Lines end at CR, LF or CRLF only: U+2028 and its kin are legal inside JSON strings."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr and data[:1] == b"\n":
            data, self._after_cr = data[1:], False
        if not data:
            return []
        lines = data.splitlines()
        may_be_too_long = len(self._unfinished) + len(data) > MAX_EVENT_BYTES
        last = data[-1]
        self._after_cr = last == 13
        rest = b"" if last == 10 or last == 13 else lines.pop()
        if self._unfinished and lines:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        if may_be_too_long and max(map(len, [self._unfinished, *lines])) > MAX_EVENT_BYTES:
            raise EventTooLarge
        return lines


class ServerSentEvents(Lines):
    """Yields each event's data. Every protocol repeats the event's name there, so names are skipped.

    Servers mark a failure in three other ways, which are all restated as `{"error": ...}`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._data: bytes | bytearray | None = None
        self._is_error = False

    def feed(self, data: bytes) -> list[bytes]:
        events = []
        pending, is_error = self._data, self._is_error
        for line in Lines.feed(self, data):
            if not line:
                if pending is not None:
                    event = pending if type(pending) is bytes else bytes(pending)
                    events.append(_as_error(event) if is_error else event)
                pending, is_error = None, False
            elif line[:5] == b"data:":
                pending = line[5:] if pending is None else _continued(pending, line[5:])
            elif line[:6] == b"event:":
                is_error = line in (b"event: error", b"event:error")
            elif line[:6] == b"error:":
                events.append(_as_error(line[6:]))
            elif line[:1] == b"{" and b'"error"' in line:
                events.append(line)
        self._data, self._is_error = pending, is_error
        return events


def _continued(data: bytes | bytearray, line: bytes) -> bytearray:
    """Few events have a second line. `Lines` has bounded the first."""
    grown = data if isinstance(data, bytearray) else bytearray(data)
    grown += b"\n" + line
    if len(grown) > MAX_EVENT_BYTES:
        raise EventTooLarge
    return grown


def _as_error(data: bytes) -> bytes:
    if b'"error"' in data:
        return data
    is_object = data.lstrip()[:1] == b"{"
    return b'{"error":%b}' % (
        data if is_object else json.dumps(data.decode(errors="replace").strip()).encode()
    )
