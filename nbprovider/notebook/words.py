"""Splitting a magic line into words.

Quotes around a word are removed. Inside a word, brackets and quotes hold together and stay as typed,
so that `df["a b"]` needs no quoting. A backslash is kept, except before a closing quote.
"""

from nbprovider.errors import InputError

MAX_LINE_CHARACTERS = 100_000
_CLOSING_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}


def split_words(line: str) -> list[str]:
    return [unquoted(word) for word in raw_words(line)]


def raw_words(line: str) -> list[str]:
    """With their quotes. A word that starts with `#` begins a comment."""
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"The line is over {MAX_LINE_CHARACTERS:,} characters.", 'Use a variable: -s "@name".'
        )
    words = []
    position = 0
    while position < len(line):
        if line[position].isspace():
            position += 1
        elif line[position] == "#":
            break
        else:
            end = _word_end(line, position)
            words.append(line[position:end])
            position = end
    return words


def unquoted(word: str) -> str:
    if word[:1] in _CLOSING_QUOTES and _quote_end(word, 0) == len(word):
        closing = word[-1]
        return word[1:-1].replace("\\" + closing, closing)
    return word


def _word_end(line: str, start: int) -> int:
    depth, position = 0, start
    while position < len(line) and (depth or not line[position].isspace()):
        character = line[position]
        is_apostrophe = character == "'" and not depth and position > start and line[position - 1].isalnum()
        if character in _CLOSING_QUOTES and not is_apostrophe:
            position = _quote_end(line, position)
            if not position:
                raise InputError(f"The quote {character} is never closed.", "Close it on the same line.")
        else:
            depth = max(0, depth + (character in "([{") - (character in ")]}"))
            position += 1
    if depth:
        raise InputError("A bracket is never closed.", "Close it, or put the value in quotes.")
    return position


def _quote_end(text: str, start: int) -> int:
    """The position after the closing quote, or 0 if there is none."""
    closing = _CLOSING_QUOTES[text[start]]
    end = text.find(closing, start + 1)
    while end > 0 and text[end - 1] == "\\":
        end = text.find(closing, end + 1)
    return end + 1
