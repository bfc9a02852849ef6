"""Finding the name that someone meant."""

from collections.abc import Iterable


def nearest(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_folded = {name.casefold(): name for name in names}
    matches = difflib.get_close_matches(word.casefold()[:200], by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, names: Iterable[str]) -> str:
    """A sentence with the nearest name, or else with all of them."""
    names = list(names)
    if match := nearest(word, names):
        return f"Did you mean `{match}`?"
    return f"Choose from: {', '.join(names[:40])}{', …' if len(names) > 40 else ''}."


def mistyped(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` is a slip of the fingers away from. `llama3` is no slip for `ollama`."""
    names, folded = list(names), word.casefold()
    for name in names:
        other = name.casefold()
        if len(other) == len(folded):
            differences = sum(a != b for a, b in zip(other, folded, strict=True))
            if differences == 0 or (differences == 1 and len(other) > 2) or sorted(other) == sorted(folded):
                return name
    return None if any(map(str.isdigit, word)) else nearest(word, names, cutoff=0.8)
