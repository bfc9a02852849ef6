"""The statistics, over counts of (truth, answer) pairs."""

import math
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

# The answer of a row that has none. It is equal to no label.
FAILED = object()
_Z_95 = 1.959963984540054

Confusion = Counter[tuple[Hashable, Hashable]]


class Metrics(NamedTuple):
    accuracy: float
    # The ends of its 95% interval.
    low: float
    high: float
    f1: float
    # None if truth and answers are all one label, since chance alone would then agree.
    kappa: float | None


def measure(confusion: Confusion) -> Metrics:
    """F1 is the mean over the labels in the truth or the answers. A failed row is a miss, and no label."""
    truths, answers = margins(confusion)
    rows, right = truths.total(), sum(confusion[label, label] for label in truths)
    labels = (truths.keys() | answers.keys()) - {FAILED}
    f1 = math.fsum(2 * confusion[one, one] / (truths[one] + answers[one]) for one in labels) / len(labels)
    chance = sum(truths[label] * answers[label] for label in truths)
    kappa = (right * rows - chance) / (rows**2 - chance) if chance < rows**2 else None
    return Metrics(right / rows, *wilson_interval(right, rows), f1, kappa)


def margins(confusion: Confusion) -> tuple[Counter[Hashable], Counter[Hashable]]:
    """The rows of each truth, and of each answer."""
    truths, answers = Counter[Hashable](), Counter[Hashable]()
    for (truth, answer), rows in confusion.items():
        truths[truth] += rows
        answers[answer] += rows
    return truths, answers


def wilson_interval(right: int, rows: int) -> tuple[float, float]:
    """Unlike the normal approximation, it keeps a width at 0% and 100%."""
    centre = right + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(right * (rows - right) / rows + _Z_95**2 / 4)
    low, high = ((centre + sign * spread) / (rows + _Z_95**2) for sign in (-1, 1))
    return low if right else 0.0, high if right < rows else 1.0


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the rows that only one of two got right."""
    rows = only_first + only_second
    log_scale = math.lgamma(rows + 1) - rows * math.log(2)
    tail = range(min(only_first, only_second) + 1)
    terms = (math.exp(log_scale - math.lgamma(k + 1) - math.lgamma(rows - k + 1)) for k in tail)
    return min(1.0, 2 * math.fsum(terms))
