import json

from tests.fakes.answer import Delta


def data(payload):
    # Real services leave non-ASCII text unescaped. Only a lone surrogate needs its escape.
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def unnamed(payload):
    return b"data: %b\n\n" % data(payload)


def named(payload, is_delta=False):
    frame = b"event: %b\n%b" % (payload["type"].encode(), unnamed(payload))
    return Delta(frame) if is_delta else frame
