"""Strategies that spoil a real sample a little, which reaches deeper into a reader than noise does."""

import copy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_REMOVED = object()
_ODD_VALUES = (
    *(_REMOVED, None, True, 0, -1, 1.5, 10**12, 10**30, 10**400, float("nan"), float("inf")),
    *("", "x", "7", "\ud83d", "\0", "<b>", "http://[", "0001-01-01T00:00:00+23:00"),
    *([], [None], ["x"], [[]], [{}], {}, {"x": 1}, {"type": "x"}),
)


def fuzzing(share=1.0):
    """So much of the profile's examples. Fixtures are set up once for all of them."""
    examples = max(1, int(settings().max_examples * share))
    return settings(derandomize=True, max_examples=examples, suppress_health_check=list(HealthCheck))


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def damaged_json(sample):
    return st.randoms(use_true_random=True).map(lambda chance: damage(sample, chance))


def damage(sample, chance):
    value = copy.deepcopy(sample)
    for _ in range(chance.randint(1, 3)):
        holder, key = chance.choice(list(places(value)) or [([None], 0)])
        if (odd := chance.choice(_ODD_VALUES)) is _REMOVED:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(odd)
    return value


@st.composite
def damaged_bytes(draw, sample):
    chance, data = draw(st.randoms(use_true_random=True)), bytearray(sample)
    for _ in range(chance.randint(1, 4)):
        # Headers say how to read the rest.
        start = chance.randrange(min(len(data), chance.choice((64, 512, len(data)))) + 1)
        length = chance.choice((1, 1, 1, 2, 4))
        data[start : start + chance.choice((length, length, length, 0, 50, len(data)))] = chance.randbytes(
            length
        )
    return bytes(data)
