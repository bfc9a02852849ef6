"""What some calls cost, in words, for an answer that failed or whose cost is only partly known."""

from collections.abc import Sequence

from nbprovider.costs.ledger import Call
from nbprovider.costs.money import dollars


def cost_text(calls: Sequence[Call]) -> str:
    known = [call.cost for call in calls if call.cost is not None]
    if len(known) == len(calls):
        return dollars(sum(known))
    bounds = [bound for call in calls if (bound := call.most_cost) is not None]
    if len(bounds) == len(calls):
        return f"at most {dollars(sum(bounds))}"
    return f"{dollars(sum(known))} + {len(calls) - len(known)} unknown" if any(known) else dollars(None)


def spending_text(calls: Sequence[Call]) -> str:
    """The models, calls, tokens and cost. Blank if nothing can have been billed."""
    calls = [call for call in calls if call.outcome != "rejected"]
    if not calls:
        return ""
    facts = [", ".join(dict.fromkeys(call.model for call in calls))]
    facts += [f"{len(calls)} calls"] if len(calls) > 1 else []
    if usages := [call.usage for call in calls if call.usage and call.outcome in ("ok", "truncated")]:
        total = sum(usages[1:], usages[0])
        least = "at least " * (len(usages) < len(calls))
        facts.append(f"{least}{total.input_tokens:,} tokens in, {total.output_tokens:,} out")
    return " · ".join([*facts, cost_text(calls)])
