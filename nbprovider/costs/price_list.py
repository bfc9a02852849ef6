"""One model's entry in the price list that ships with genai-prices.

Importing that package takes as long as all the rest of a first call: it loads pydantic and an HTTP client,
and builds thousands of entries. So its generated `data.py` is read as text, and only what the lookup needs
is evaluated. The tests hold every entry that we can reach against the package's own answer.
"""

import datetime
import functools
import importlib.util
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_FALLBACKS = re.compile(r"\n {8}fallback_model_providers=(\[.*?\])", re.DOTALL)
_MATCH = re.compile(r"match=(.*?\)),\s+\w+=", re.DOTALL)
_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?=-|:|$)")
_DATE_OR_CHANNEL = re.compile(r"0\d*|\d{2,}|v\d+|latest|preview")


def _clause(test: Callable[[str], object]) -> SimpleNamespace:
    return SimpleNamespace(is_match=test)


def _daily(start_time: datetime.time, end_time: datetime.time) -> SimpleNamespace:
    if end_time < start_time:
        return SimpleNamespace(active=lambda moment: not end_time <= moment.timetz() < start_time)
    return SimpleNamespace(active=lambda moment: start_time <= moment.timetz() < end_time)


# Stand-ins for the names that `data.py` uses, for model ids in lower case and moments in UTC.
_NAMES: dict[str, Any] = {
    "datetime": datetime,
    "Decimal": float,
    **dict.fromkeys(("ModelPrice", "TieredPrices", "Tier"), SimpleNamespace),
    "ModelInfo": functools.partial(SimpleNamespace, price_variants=None),
    "ConditionalPrice": functools.partial(SimpleNamespace, constraint=None),
    "PriceVariant": functools.partial(SimpleNamespace, constraint=None),
    "StartDateConstraint": lambda start_date: SimpleNamespace(active=lambda at: at.date() >= start_date),
    "TimeOfDateConstraint": _daily,
    "ClauseEquals": lambda equals: _clause(lambda model: model == equals.lower()),
    "ClauseStartsWith": lambda starts_with: _clause(lambda model: model.startswith(starts_with.lower())),
    "ClauseEndsWith": lambda ends_with: _clause(lambda model: model.endswith(ends_with.lower())),
    "ClauseContains": lambda contains: _clause(lambda model: contains.lower() in model),
    "ClauseRegex": lambda regex: _clause(lambda model: re.search(regex, model)),
    "ClauseOr": lambda or_: _clause(lambda model: any(each.is_match(model) for each in or_)),
    "ClauseAnd": lambda and_: _clause(lambda model: all(each.is_match(model) for each in and_)),
}


@functools.lru_cache(maxsize=1024)
def listed_model(vendor: str, model: str) -> "ModelInfo | None":
    """`vendor` is the package's id for a provider."""
    model = model.lower()
    try:
        entry = read_entry(vendor, model)
    except Exception:
        # A later release may lay the file out differently. That must cost time, and never the price.
        entry = import_entry(vendor, model)
    return entry if entry and _is_same_model(entry, model) else None


def import_entry(vendor: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, vendor, None)[1]
    except LookupError:
        return None


def read_entry(vendor: str, model: str) -> Any:
    """Stands in for `import_entry`, and raises at whatever it cannot read."""
    entries = _entries(vendor)
    for spelling in dict.fromkeys((model, _COMPACT_DATE.sub(r"-\1-\2-\3", model))):
        for source in entries:
            if _matches(next(_MATCH.finditer(source))[1], spelling):
                return eval(f"[ModelInfo({source}]", _NAMES)[0]
    return None


def _matches(clause: str, model: str) -> bool:
    # Most clauses only list whole ids, and are ruled out much faster than they are evaluated.
    if clause.count("(") == clause.count("Equals(") + clause.count("Or(") and model not in clause.lower():
        return False
    return bool(eval(clause, _NAMES).is_match(model))


@functools.cache
def _entries(vendor: str, borrow: bool = True) -> list[str]:
    """The source of each entry, in the order of search. A cloud also sells other vendors' models."""
    spec: Any = importlib.util.find_spec("genai_prices")
    data = Path(spec.origin).with_name("data.py").read_bytes()
    start = data.index(f"\n        id='{vendor}',".encode())
    models = data.index(b"\n        models=[", start)
    body = data[models : data.index(b"\n        ],", models)].decode()
    entries = body.split("\n            ModelInfo(")[1:]
    if len(entries) != body.count("ModelInfo("):
        raise ValueError(f"The entries of {vendor} are not where they used to be.")
    lenders = _FALLBACKS.search(data[start:models].decode()) if borrow else None
    for lender in eval(lenders[1]) if lenders else ():
        entries += _entries(lender, borrow=False)
    return entries


def _is_same_model(entry: "ModelInfo", model: str) -> bool:
    """Some entries match any id with the right beginning, which would price a new model as an old one."""
    if not entry.match.is_match(f"{model}-unlisted"):
        return True
    known = set(re.findall(r"[a-z0-9]+", entry.id.lower()))
    return all(
        word[0] in known or _DATE_OR_CHANNEL.fullmatch(word[0])
        for word in re.finditer(r"[a-z0-9]+", model)
        if entry.match.is_match(model[: word.start()])
    )
