"""Sends a reply with the pauses and faults that its script asks for."""

from tests.fakes.answer import Delta


def _position(frames, deltas):
    """The index of the frame before which a fault happens, once `deltas` deltas have gone."""
    if deltas is None:
        return None
    indexes = [index for index, frame in enumerate(frames) if isinstance(frame, Delta)]
    if not indexes:
        return min(1, len(frames) - 1)
    return indexes[0] if deltas == 0 else indexes[min(deltas, len(indexes)) - 1] + 1


def play(connection, say, frames, error_frame, released):
    stall, drop, end = (_position(frames, n) for n in (say.stall_after, say.drop_after, say.end_after))
    error = _position(frames, say.error_after and say.error_after[0])
    started = False
    for index, frame in enumerate(frames):
        if index == stall:
            connection.wait_until(released)
        if index == drop:
            raise ConnectionAbortedError
        if index in (error, end):
            connection.send_chunk(error_frame(say.error_after[1]) if index == error else b"", last=True)
            return
        if isinstance(frame, Delta):
            if started and say.gap:
                connection.pause(say.gap)
            started = True
        connection.send_chunk(frame, last=index == len(frames) - 1)
