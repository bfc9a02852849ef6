import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider.context.described import Described
from nbprovider.context.template import Template
from nbprovider.context.values import describe
from nbprovider.messages import Attachment


def filled(body, **values):
    return Template(body).fill(values).text.text


@pytest.mark.parametrize(
    "body",
    [
        "explain print({'a': 1}), f\"{a}\" and \\frac{1}{2} $a",
        ">>> a = 1\n>>> a\n1",
        "a @ a, a@a, josé@a.org, @a@host.social, @@a, \\@a, @1, @{}, @{ }, HEAD@{a}",
        "https://example.org/@a and medium.com/@a",
        "`@a` and ``x ` @a``",
        "`one\n@a`",
        "```python\n@a\n\n@a\n```",
        "~~~\n```\n@a\n~~~",
        "````\n```\n@a\n````",
        "1. ```\n   x\n\n   @a\n   ```",
        "```\r\n@a\r\n\r\nnever closed @a",
        "@a\ndef f(): ...",
        "    @a\r\n    @other.thing(1)  # why\r\n    # note\r\n    async def f(self): ...",
        "@a(\n    size=3,\n)\n@a.setter\nclass C:",
        ">>> @a\n... def f(): ...",
    ],
)
def test_what_is_not_a_reference_is_sent_as_typed(body):
    assert Template(body).names == ()
    assert filled(body, a="VALUE") == body


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("See @a.", "See 1."),
        ("(@a), '@a', @a's, @a/@a, @{a}@{a}th", "(1), '1', 1's, 1/1, 11th"),
        ("@a @ab @unknown", "1 @ab @unknown"),
        ("a stray ` then @a", "a stray ` then 1"),
        ("`open\n\n@a `", "`open\n\n1 `"),
        ("```x``` @a", "```x``` 1"),
        ("```\r\n@a\r\n```\r\n@a\r\n", "```\r\n@a\r\n```\r\n1\r\n"),
        ("@a\nclass imbalance is my worry", "1\nclass imbalance is my worry"),
        ("@a\n\ndef f(): ...", "1\n\ndef f(): ..."),
        ("@a is wrong in\ndef f(): ...", "1 is wrong in\ndef f(): ..."),
        ("@größe… @नाम। @数据，@{unit price}", "2… 3। 4，5"),
        ("请解释@a的内容", "请解释1的内容"),
    ],
)
def test_references_are_filled(body, expected):
    assert filled(body, **{"a": 1, "größe": 2, "नाम": 3, "数据": 4, "unit price": 5}) == expected


def test_names_come_once_and_in_order():
    template = Template("@b @{c d} @a @b")
    assert (template.names, template.braced) == (("b", "c d", "a"), ("c d",))


def test_a_value_is_never_scanned():
    assert filled("@s @other", s="{k: v} @other", other="x") == "{k: v} @other x"


@pytest.mark.parametrize("suffix", [".shape", "['x']", "(2)"])
def test_an_expression_is_not_evaluated_and_the_user_is_told(suffix):
    prompt = Template(f"@df{suffix}").fill({"df": 1})
    assert prompt.text.text == f"1{suffix}"
    assert "--let" in prompt.notes[-1]


def test_an_attachment_and_its_note_come_once():
    image = Attachment(b"GIF89a", "image/gif", "logo")
    prompt = Template("@a @a @b").fill({"a": image, "b": image})
    assert prompt.attachments == (image,)
    assert prompt.notes == ("logo: image attached, 1 kB",)


def test_a_described_value_is_used_as_it_is():
    prompt = Template("@a. @b").fill({"a": describe([1], "a"), "b": Described("text")})
    assert (prompt.text.text, prompt.notes) == ("[1]. text", ("@a: list of 1 item",))


@pytest.mark.parametrize("unit", ["`", "` ``", "@{", "@a(\n", "://", "> ", "\r", "@é…", "```a`", "def "])
def test_a_long_repetitive_body_is_scanned(unit):
    body = unit * 30_000 + "\n\n @end"
    assert Template(body).fill({}).text.text == body


PIECES = ["@", "@a", "@b", "@{a}", "{", "}", "`", "```", "~~~", "\n", "\r\n", " ", "def f():", "(", "é", "."]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), st.text())
def test_only_references_change(body, value):
    template = Template(body)
    assert template.fill({}).text.text == body
    text = template.fill({"a": value}).text
    assert bool(text.spans) == ("a" in template.names)
    restored = text.text
    for start, end, source in reversed(text.spans):
        assert (restored[start:end], source) == (value, "@a")
        restored = f"{restored[:start]}@a{restored[end:]}"
    assert restored.replace("@{a}", "@a") == body.replace("@{a}", "@a")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_nothing_in_a_fence_is_a_reference(code):
    fence = "`" * (code.count("`") + 3)
    assert Template(f"{fence}\n{code}\n{fence}\n@after").names == ("after",)


def test_no_library_is_imported_for_plain_values():
    code = """
import sys
from nbprovider.context.template import Template
Template("Hello").fill({})
Template("@a").fill({"a": [1, {"b": object()}]})
assert not {"pandas", "polars", "numpy", "matplotlib", "PIL", "pydantic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
