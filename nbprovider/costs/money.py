"""How an amount of money is written."""

import math


def dollars(amount: float | None) -> str:
    """Unknown is never shown as zero, and a tiny amount keeps two significant digits."""
    if amount is None or not math.isfinite(amount):
        return "cost unknown"
    if amount == 0:
        return "free"
    size = abs(amount)
    places = max(2, 1 - math.floor(math.log10(size)))
    whole, fraction = f"{size:,.{places}f}".split(".")
    return f"{'-' if amount < 0 else ''}${whole}.{fraction.rstrip('0'):0<2}"
