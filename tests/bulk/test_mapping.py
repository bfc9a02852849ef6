import asyncio
import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from pydantic import BaseModel

from nbprovider.bulk.failures import failed_rows
from nbprovider.bulk.mapping import amap, map
from nbprovider.context import values
from nbprovider.costs.ledger import ledger
from nbprovider.errors import InputError
from tests.bulk.echo import PRICES, echo, echoing, prompts
from tests.fakes import Call, Fail, Say
from tests.support.providers import KEY


class Verdict(BaseModel):
    label: Literal["bug", "praise"]
    score: int
    tags: list[str]


@pytest.fixture
def server(connect):
    return echoing(connect)


def test_every_wire_answers_in_order(any_wire):
    any_wire.default = echo
    assert map("Say @row", ["a", "b", "c"]) == ["<Say a>", "<Say b>", "<Say c>"]
    assert {(call.purpose, call.policy) for call in ledger.calls} == {("row", "system")}


@pytest.mark.parametrize(
    "index",
    [pd.Index([7, 7, 1], name="id"), pd.MultiIndex.from_tuples([("x", 1), ("x", 1), ("a", 2)])],
    ids=["duplicate", "multi-level"],
)
def test_a_frame_gives_a_series_with_its_index(server, index):
    server.default = lambda seen: Say(f"<{seen.prompt}>", wait=0.1 * seen.prompt.startswith("a"))
    frame = pd.DataFrame({"text": ["a", "b", "c"], "unit price": [1.5, 2.0, 3.0], 0: [1, 2, 3]}, index)
    result = map("@text @{unit price} @{0}", frame)
    assert result.tolist() == ["<a 1.5 1>", "<b 2.0 2>", "<c 3.0 3>"]
    pd.testing.assert_index_equal(result.index, index)


@pytest.mark.parametrize(
    ("data", "body", "expected"),
    [
        (pd.DataFrame({"a": [1], "b": ["x"]}), "@row", "{'a': 1, 'b': 'x'}"),
        (pd.DataFrame({"a": [1]}, pd.Index(["k"], name="id")), "@id @a", "k 1"),
        (
            pd.DataFrame({"city": ["Oslo"], "n": [1]}).groupby("city").sum(),
            "@row",
            "{'city': 'Oslo', 'n': 1}",
        ),
        (pd.Series(["Oslo"], name="city").value_counts(), "@row", "{'city': 'Oslo', 'count': 1}"),
        (pd.Series(["x"], pd.Index([7], name="id")), "@row", "x"),
        (pl.Series([123456.78], dtype=pl.Float32), "@row", "123456.78"),
        (pl.Series([0.1], dtype=pl.Float32), "@row", "0.1"),
        (pd.Series(["x"], name="text"), "@row @text", "x x"),
        (pl.Series("text", ["x"]), "@row @text", "x x"),
        (pl.DataFrame({"a": [1], "b": ["x"]}), "@row @b", "{'a': 1, 'b': 'x'} x"),
        ([{"a": "@b", "b": 2}], "@a @b", "@b 2"),
        (np.array([4]), "@row", "4"),
        (range(3, 4), "@row `@row` me@row.org", "3 `@row` me@row.org"),
    ],
)
def test_what_a_reference_means(server, data, body, expected):
    assert list(map(body, data)) == [f"<{expected}>"]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_model_type_gives_a_frame_whose_failed_row_is_null(server, library):
    answer = json.dumps({"label": "bug", "score": 3, "tags": ["x"]})
    server.default = lambda seen: Fail(400, "No.") if seen.prompt.startswith("bad") else Say(answer)
    with pytest.warns(match="1 row failed"):
        result = map("@text", library.DataFrame({"text": ["bad", "good"]}), type=Verdict)
    assert isinstance(result, library.DataFrame)
    assert list(result.columns) == ["label", "score", "tags"]
    assert str(result["score"].dtype) == "Int64"
    assert [result["label"][1], result["score"][1], list(result["tags"][1])] == ["bug", 3, ["x"]]
    assert pd.isna(result["score"][0])


def test_typed_answers_are_the_same_when_reused(server):
    @dataclass
    class Size:
        metres: int

    server.default = Say('{"metres": 100000000000000000000000000000000000000000}')
    for _ in range(2):
        assert map("@row", ["a"], type=Size) == [Size(10**41)]
        assert map("@row", pd.Series(["a"]), type=Size)["metres"].tolist() == [10**41]
        assert map("@row", pl.Series(["a"]), type=Size)["metres"].to_list() == [10**41]
    assert len(server.requests) == 1


def test_a_column_wins_and_a_variable_is_described_once(server, monkeypatch):
    class Guide:
        pass

    described = []
    monkeypatch.setitem(values._converters, Guide, lambda guide: described.append(guide) or "rules")
    frame = pd.DataFrame({"text": ["a", "b"], "language": ["Dutch", "Thai"]})
    let = {"guide": Guide(), "text": "stale"}
    assert map("@guide @text", frame, system="In @language.", let=let).tolist() == ["<rules a>", "<rules b>"]
    assert sorted(seen.system for seen in server.requests) == ["In Dutch.", "In Thai."]
    assert len(described) == 1


def test_identical_rows_are_sent_once_and_share_no_object(server):
    server.default = Say('{"value": [1]}')
    first, _, third = map("@text", [{"text": "a", "id": 1}, {"text": "b"}, {"text": "a"}], type=list[int])
    assert len(server.requests) == 2
    assert first == third == [1]
    assert first is not third


def test_a_body_that_ignores_the_row_is_sent_and_stored_per_position(server):
    server.queue(*(Say(f"name {number}") for number in range(5)))
    names = map("Invent a name.", range(3))
    assert len(set(names)) == 3
    assert map("Invent a name.", range(5))[:3] == names
    assert len(server.requests) == 5


def test_images_and_attachments(server, tmp_path):
    (tmp_path / "guide.txt").write_text("the guide")
    pictures = [Image.new("RGB", (2, 2), colour) for colour in ("red", "blue", "red")]
    map("What is @row?", pictures, attach=tmp_path / "guide.txt")
    assert len({seen.attachments[0] for seen in server.requests}) == len(server.requests) == 2
    assert all("the guide" in prompt for prompt in prompts(server))


def test_tools_run_again_when_the_turns_are_stored(server):
    asked = []

    def double(number: int) -> int:
        asked.append(number)
        return 2 * number

    server.default = lambda seen: (
        Say(seen.tool_results[0])
        if seen.tool_results
        else Say(calls=[Call("double", {"number": int(seen.prompt)})])
    )
    for _ in range(2):
        assert map("@row", [1, 2, 2], tools=[double]) == ["2", "4", "4"]
    assert (len(server.requests), sorted(asked)) == (4, [1, 1, 2, 2])


def test_a_row_with_nothing_to_ask_is_not_sent(server):
    frame = pd.DataFrame({"a": ["x", None, None], "b": [np.nan, 2.5, np.nan]}, index=["p", "q", "r"])
    with pytest.warns(match="1 row failed"):
        result = map("@a @b", frame)
    assert prompts(server) == ["(missing) 2.5", "x (missing)"]
    assert result.isna().tolist() == [False, False, True]
    with pytest.warns(match="4 rows failed"):
        assert map("@row", [None, float("nan"), pd.NA, " "]) == [None] * 4
    assert failed_rows(result) == [(2, "r", "Not sent: no value for @a, @b.")]
    assert len(failed_rows()) == 4


@pytest.mark.parametrize("data", [[], pd.DataFrame({"text": []}), pl.DataFrame({"text": []}), pd.DataFrame()])
def test_no_rows_give_no_answers(server, data):
    assert len(map("@text", data)) == len(map("@text", data, type=Verdict)) == len(server.requests) == 0


FRAME = pd.DataFrame({"text": ["a"], "unit price": [1]})


@pytest.mark.parametrize(
    ("body", "data", "options", "message"),
    [
        ("@txet", FRAME, {}, "Did you mean `@text`"),
        ("@text @{unit prise}", FRAME, {}, "Did you mean `@{unit price}`"),
        ("@text", FRAME, {"system": "@Text"}, "Did you mean `@text`"),
        ("@body", FRAME, {}, "Choose from: text, unit price, row"),
        ("@a", pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "ambiguous"),
        ("@row", "text", {}, "has no rows"),
        ("@row", {1, 2}, {}, "has no rows"),
        ("@row", pl.LazyFrame({"a": [1]}), {}, "collect"),
        ("@row", range(10**30), {}, "up to 10,000,000 rows"),
        ("Classify the ticket: $text", FRAME, {}, "`\\$text` would go as typed.*(?s:.)*`@text`"),
        ("Classify @all", ["a"], {"let": {"all": ["a"]}}, "uses nothing from the rows"),
        ("@P", FRAME, {"let": {"P": "Who wrote it? @text"}}, r"(?s)`@P` holds `@text`.*map\(P, rows"),
        ("@{unit price}", FRAME, {"system": "@P", "let": {"P": "Read @text"}}, "`@P` holds `@text`"),
        (" ", FRAME, {}, "empty"),
        (FRAME, "@text", {}, "must be a string"),
        ("@text", FRAME, {"sample": 0}, "1 or more"),
        ("@text", FRAME, {"concurrency": 10**6}, "up to 2,048"),
        ("@text", FRAME, {"max_estimate": float("nan")}, "US dollars"),
        ("@text", FRAME, {"fast": True}, "no fast mode"),
        ("@text", FRAME, {"modle": "x"}, "Did you mean `model`"),
    ],
)
def test_bad_input_is_refused_before_sending(server, body, data, options, message):
    with pytest.raises(InputError, match=message):
        map(body, data, **options)
    assert not server.requests


def test_a_handle_stays_as_typed_and_a_key_in_a_row_is_masked(server):
    with pytest.warns(match="In 1 row: a key in it was sent as"):
        assert map("Reply as @acme: @row", [f"key {KEY}"]) == ["<Reply as @acme: key [masked]>"]


async def test_amap(server):
    assert await amap("@row", list(range(100)), concurrency=8) == [f"<{number}>" for number in range(100)]


@pytest.mark.parametrize(
    "slip",
    ["{text}", "{{ text }}", "`@text`", "\n```\n@text\n```", "@row.text", '@row["text"]', "{row['text']}"],
)
def test_a_prompt_that_would_miss_its_column_is_refused(connect, slip):
    server = echoing(connect)
    rows = [{"id": 1, "text": "a"}]
    for body, system in ((f"Say {slip}", None), (f"@id: {slip}", None), ("@id", f"Say {slip}")):
        with pytest.raises(InputError, match="Write `@text`"):
            map(body, rows, system=system)
    assert not server.requests


@pytest.mark.parametrize(
    "body", ["@text as {text} or `@text`", r"@text \{id} `\@id`", '@text {"id": 1} me@id.org']
)
def test_a_column_may_be_mentioned(connect, body):
    echoing(connect)
    assert map(body, [{"id": 1, "text": "a"}]) == [f"<a{body.removeprefix('@text')}>"]


def test_pandas_arrays_are_rows(connect):
    echoing(connect)
    text = pd.Series(["a", "b", "a"], dtype="string")
    assert map("@row", text.unique()) == ["<a>", "<b>"]
    assert map("@row", text.astype("category").values) == ["<a>", "<b>", "<a>"]


def test_an_unknown_result_and_a_misspelt_keyword_are_named(connect):
    echoing(connect)
    result = map("@row", ["a"])
    assert failed_rows(result) == []
    with pytest.raises(InputError, match="not the result"):
        failed_rows(list(result))
    with pytest.raises(InputError, match="Did you mean `concurrency`"):
        map("@row", ["a"], concurency=2)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("library", [pd, pl])
async def test_changing_the_frame_during_a_job_changes_no_row(server, library):
    texts = [f"{n:03}" for n in range(300)]
    frame = library.DataFrame({"text": texts})
    job = asyncio.create_task(amap("@text", frame))
    await asyncio.sleep(0)
    if library is pd:
        frame.loc[299, "text"] = "edited"
        frame.sort_values("text", ascending=False, inplace=True)
    else:
        frame[299, "text"] = "edited"
    result = await job
    assert list(result) == [f"<{text}>" for text in texts]
    assert library is pl or result.index.tolist() == list(range(300))


def test_a_row_too_large_for_any_model_is_not_sent(server):
    with pytest.warns(match="1 row failed"):
        map("@a @a @a", [{"a": "x" * 32_000_000}, {"a": "x"}])
    assert prompts(server) == ["x x x"]


def test_the_summary_says_what_was_sent_reused_and_spent(connect, capsys):
    server = echoing(connect, prices=PRICES)
    frame = pd.DataFrame({"text": ["a", "b", "c"], "gold": ["x", "y", "z"], "other": 1})
    map("Like @gold: @text", frame[:1], progress=False)
    assert capsys.readouterr() == ("", "")
    server.default = lambda seen: Fail(400, "Filtered.") if "c" in seen.prompt else echo(seen)
    with pytest.warns(match="1 row failed"):
        map("Like @gold: @text", frame)
    printed, said = capsys.readouterr()
    assert not printed
    parts = ("2 of 3 done · 1 failed · 1 reused · $0.0000", "Filtered.", "Sent from each row: @gold, @text\n")
    assert all(part in said for part in parts)
    map("Like @gold: @text", frame[:1], progress=False)
    assert "1 of 1 row reused" in capsys.readouterr().err
