import json
from datetime import UTC, datetime

from tests.fakes.protocols import parse
from tests.fakes.seen import require


def body_of(seen):
    require(seen.headers.get("content-type", "").startswith("application/json"), "The body must be JSON.")
    parse(seen)
    return seen.json


def json_lines(entries):
    """Last first, since no provider promises an order."""
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in reversed(entries)).encode()


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()
