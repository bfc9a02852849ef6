"""A call as the ledger's file holds it: a JSON array, with no text of its prompt.

Values are written in the order of their fields. So a new field goes last, and has a default.
"""

import dataclasses
import json
import operator

from nbprovider.costs.fingerprints import NOT_KEPT, Change, Fingerprint
from nbprovider.costs.ledger import Call
from nbprovider.costs.rates import Rates
from nbprovider.reply import Usage
from nbprovider.wire.caching import CacheRules
from nbprovider.wire.encoding import dump

_NESTED = ("usage", "rates", "cache_rules", "prompt")
_PLAIN = [field.name for field in dataclasses.fields(Call) if field.name not in _NESTED]
_COUNTS = [field.name for field in dataclasses.fields(Usage)]
_plain_values, _counts = operator.attrgetter(*_PLAIN), operator.attrgetter(*_COUNTS)


def call_to_text(call: Call) -> str:
    prompt = call.prompt
    if change := prompt.change:
        before, after = change.before and NOT_KEPT, change.after and NOT_KEPT
        prompt = prompt._replace(change=change._replace(before=before, after=after))
    usage = call.usage and _counts(call.usage)
    return dump((_plain_values(call), usage, call.rates, call.cache_rules, prompt))


def call_from_text(text: str) -> Call:
    """Fields that a later version added are left out."""
    plain, usage, rates, rules, prompt = json.loads(text)
    fields = dict(zip(Fingerprint._fields, prompt, strict=False))
    fingerprint = Fingerprint(**fields)
    if change := fields["change"]:
        fingerprint = fingerprint._replace(change=Change(*change[: len(Change._fields)]))
    return Call(
        **dict(zip(_PLAIN, plain, strict=False)),
        usage=usage and Usage(*usage[: len(_COUNTS)]),
        rates=rates and Rates(*rates[: len(Rates._fields)]),
        cache_rules=CacheRules(*rules[: len(CacheRules._fields)]),
        prompt=fingerprint,
    )
