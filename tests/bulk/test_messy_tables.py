"""Tables as people really have them, from the prompt to the hand-over."""

import enum
import json

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

from nbprovider import InputError, details, evaluate, failed_rows, map, replay
from tests.bulk.echo import PRICES, echoing, prompts
from tests.fakes import Say

pytestmark = pytest.mark.filterwarnings("ignore:.*failed")

LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
GOLD = {"text": ["It hangs", "Charged twice"], "label": ["bug", "billing"]}


class Topic(enum.Enum):
    BUG = "bug"
    BILLING = "billing"


class Place(BaseModel):
    city: str


class Ticket(BaseModel):
    topic: Topic
    place: Place


@pytest.fixture
def server(connect):
    return echoing(connect, prices=PRICES)


def test_a_failed_row_leaves_a_polars_column_as_it_would_be(server):
    rows = pl.DataFrame({"text": [None, "a", None, "b"]})
    server.default = Say('{"value": "bug"}')
    labels = map("@text", rows, type=Topic)
    assert labels.to_list() == [None, "bug", None, "bug"]
    assert labels.dtype == map("@text", rows.drop_nulls(), type=Topic).dtype

    record = {"topic": "billing", "place": {"city": "Oslo"}}
    server.default = Say(json.dumps(record))
    assert map("@text", rows, type=Ticket).to_dicts() == [{"topic": None, "place": None}, record] * 2


@LIBRARIES
@pytest.mark.parametrize("prompt", ["Label: @text", "Label: @row"])
def test_a_blank_text_gets_no_label(server, library, prompt):
    result = map(prompt, library.DataFrame({"text": ["", " \n", "a"]}))
    assert [row.position for row in failed_rows(result)] == [0, 1]
    assert len(server.requests) == 1


def test_a_blank_text_beside_a_value_goes_as_it_is(server):
    map("[@a] [@b]", [{"a": "", "b": 0}])
    assert prompts(server) == ["[] [0]"]


def test_no_rows_and_no_mistakes_are_empty_frames(server):
    gold = pd.DataFrame(GOLD, index=["a", "b"]).astype("string[pyarrow]")
    assert map("@text", gold[:0], repeat=2).empty
    with pytest.raises(InputError, match="has no values"):
        evaluate("@text", gold[:0], truth="label")
    server.default = lambda seen: Say("bug" if "hangs" in seen.prompt else "billing")
    assert evaluate("@text", gold, truth="label").wrong().empty


@pytest.mark.parametrize("slip", ["$text", "@df.text", "@df['text']"])
def test_a_column_in_another_syntax_is_refused(server, slip):
    frame = pd.DataFrame(GOLD)
    with pytest.raises(InputError, match="Write `@text`"):
        map(f"@label: {slip}", frame, let={"df": frame})
    assert not server.requests


def test_prices_and_maths_are_not_columns(server):
    body = r"$5, $text$ and \$text"
    assert map(f"@id {body}", [{"id": 1, "5": 2, "text": 3}]) == [f"<1 {body}>"]


def test_a_numbered_column_needs_braces(server):
    with pytest.raises(InputError, match=r"Without braces, `@0`"):
        map("@0", pd.DataFrame([["a"]]))


def test_a_copy_of_the_truth_in_another_case_is_refused(server):
    with pytest.raises(InputError, match="`raw` is a copy of the truth"):
        evaluate("@row", pd.DataFrame(GOLD | {"raw": ["BUG", " Billing"]}), truth="label")
    assert not server.requests


def test_an_impossible_truth_is_shown_as_in_the_table(server):
    with pytest.raises(InputError, match=r"can equal: 1\.5, 2\.0\."):
        evaluate("@text", pd.DataFrame(GOLD | {"label": [1.5, 2]}), truth="label", type=Topic)


@LIBRARIES
def test_wrong_keeps_inputs_that_are_named_like_its_columns(server, library):
    gold = library.DataFrame({"prompt": ["p"], "answer": ["a"], "input_answer": ["i"], "label": ["good"]})
    wrong = evaluate("@row", gold, truth="label").wrong()
    names = ("prompt", "input_prompt", "input_input_answer", "input_answer")
    assert [wrong[name][0] for name in names] == ["@row", "p", "a", "i"]


def test_a_sample_measures_each_answer_once(server, capsys):
    map("@row", ["a", "b", "a", "a", "c"], sample=2)
    assert "measured on 2 rows" in capsys.readouterr().out


def test_passes_with_no_answer_do_not_agree(server, capsys):
    map("@row", [None], repeat=2)
    assert "agreed" not in capsys.readouterr().err


def test_a_reader_with_no_settings_gets_the_authors_columns_and_scores(server, tmp_path, monkeypatch):
    def published():
        labels = map("@text", gold, models=[None, "other"])
        scores = evaluate(["@text", "Label @text"], gold, truth="label", models=[None, "other"])
        return labels.to_dict(), list(details(labels).model), repr(scores)

    gold = pd.DataFrame({"text": ["a", None], "label": ["bug", "billing"]})
    replay(tmp_path / "answers")
    expected = published()
    monkeypatch.setenv("NBPROVIDER_HOME", str(tmp_path / "reader"))
    monkeypatch.delenv("FAKE_KEY")
    assert published() == expected


def test_a_readers_model_is_not_credited_with_the_authors_score(server, connect, become_a_reader, tmp_path):
    replay(tmp_path / "answers")
    evaluate("@text", pd.DataFrame(GOLD), truth="label")
    connect.document["provider"][0]["model"] = "mine"
    become_a_reader()
    with pytest.warns(match="not of your gateway/mine"):
        scores = evaluate("@text", pd.DataFrame(GOLD), truth="label")
    assert list(scores.frame().model) == ["gateway/small"]
    assert len(server.requests) == 2
