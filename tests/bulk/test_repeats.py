import datetime
import itertools
import json
from dataclasses import dataclass
from typing import Literal

import pandas as pd
import polars as pl
import pytest

from nbprovider import AuthenticationFailed, amap, details, evaluate, failed_rows, map, replay
from nbprovider.costs.ledger import ledger
from tests.bulk.echo import PRICES, echoing
from tests.fakes import Fail, Say

pytestmark = pytest.mark.filterwarnings("ignore:.*(failed|output limit)")

COLUMNS = ["model", "cost", "tokens", "agreement", "failure", "bought_at", "reused"]
MODELS = ["gateway/a", "gateway/b"]


@dataclass
class Verdict:
    label: Literal["x", "y"]
    why: str
    quote: str


@pytest.fixture
def server(connect):
    return echoing(connect, prices=PRICES)


def answering(server, **in_turn):
    """For each row, the answers that it gets one after another."""
    left = {row: iter(answers) for row, answers in in_turn.items()}

    def answer(seen):
        given = next(left[seen.prompt[0]])
        return (
            Fail(400, "Flagged.")
            if given is None
            else Say(given if isinstance(given, str) else json.dumps(given))
        )

    server.default = answer


@pytest.mark.parametrize("library", [pd, pl])
def test_the_commonest_answer_stands_and_failed_draws_lower_its_agreement(server, library):
    answering(server, a="xxx", b=["y", "X.", "x"], c="zyx", d=[None, None, "y"], e=[None] * 3)
    result = map("@row", library.Series(list("abcde")), repeat=3)
    assert list(result)[:4] == ["x", "X.", "z", "y"]
    found = details(result)
    assert (type(found), list(found.columns)) == (library.DataFrame, COLUMNS)
    assert list(found["agreement"]) == [1, 2 / 3, 1 / 3, 1 / 3, 0]
    assert [isinstance(reason, str) for reason in found["failure"]] == [False] * 4 + [True]
    assert [row.position for row in failed_rows(result)] == [4]
    assert found["cost"].sum() == pytest.approx(sum(call.cost or 0 for call in ledger.calls))
    assert found["tokens"].sum() == sum(
        call.usage.input_tokens + call.usage.output_tokens for call in ledger.calls if call.usage
    )
    assert datetime.datetime.now(datetime.UTC) - found["bought_at"][0] < datetime.timedelta(minutes=1)


def test_each_draw_is_bought_once_and_equal_rows_have_their_own(server):
    map("@row", ["a", "a"])
    assert len(server.requests) == 1
    map("@row", ["a", "a"], repeat=3)
    assert len(server.requests) == 6
    assert details(map("@row", ["a", "a"], repeat=3)).reused.all()
    assert not details(map("@row", ["a", "a"], repeat=5)).reused.any()
    assert len(server.requests) == 10


def test_none_and_false_can_win_a_vote(server):
    answering(server, a=[{"value": v} for v in (1, None, None)], b=[{"value": v} for v in (-1, 0, 0)])
    result = map("@row", ["a", "b"], repeat=3, type=int | None)
    assert (result, details(result).agreement.tolist(), failed_rows()) == ([None, 0], [2 / 3] * 2, [])


def test_lists_of_labels_vote_as_sets_and_a_word_outside_the_type_has_no_vote(server):
    # The third is the repairer's guess, which has no vote either.
    answers = (["x"], ["reject"], ["x"], ["y", "x"], ["x", "y"])
    server.queue(*(Say(json.dumps({"value": v})) for v in answers))
    result = map("@row", ["a"], repeat=3, type=list[Literal["x", "y"]])
    assert (result, details(result).agreement[0]) == ([["y", "x"]], 2 / 3)


def test_a_record_is_one_that_was_given_and_its_labels_decide(server):
    same = {"label": "y", "why": "same", "quote": "same"}
    answering(server, a=[same, same, *({"label": "x", "why": n, "quote": n} for n in "123")])
    result = map("@row", ["a"], repeat=5, type=Verdict)
    assert result == [Verdict("x", "1", "1")]
    assert details(result).loc[0, ["agreement_label", "agreement_why"]].tolist() == [0.6, 0.2]


def test_the_vote_is_what_is_scored_and_every_draw_is_in_its_cost(server):
    answering(server, a="yxx")
    frame = evaluate("@text", [{"text": "a", "label": "x"}], truth="label", repeat=3).frame()
    assert frame.accuracy[0] == 1
    assert frame.cost_per_1000[0] == pytest.approx(1000 * sum(call.cost for call in ledger.calls))


def test_repeats_that_cannot_differ_are_pointed_out(server):
    with pytest.warns(UserWarning, match="hardly differ"):
        map("@row", ["a"], repeat=2, temperature=0)


def test_a_stopped_job_keeps_its_draws(server):
    server.queue(Say("x"), Fail(401))
    with pytest.raises(AuthenticationFailed) as stopped:
        map("@row", ["a"], repeat=4)
    assert stopped.value.partial == ["x"]
    assert details(stopped.value.partial).agreement[0] == 0.25


def test_details_of_a_plain_job_follow_its_index(server):
    data = pd.Series(["a", "b", "c"], pd.MultiIndex.from_tuples([(1, "x"), (1, "x"), (2, "y")]))
    result = map("@row", data, sample=2)
    found = details(result)
    assert found.index.equals(result.index)
    assert (set(found.model), found.agreement.isna().all()) == ({"gateway/small"}, True)
    assert list(details(map("@row", [])).columns) == COLUMNS


async def test_each_model_has_a_column(server):
    server.default = lambda seen: Fail(400) if seen.model + seen.prompt == "bq" else Say(seen.model)
    result = await amap("@row", pd.Series(["p", "q"], [5, 5]), models=MODELS)
    assert (list(result.columns), list(result.index)) == (MODELS, [5, 5])
    assert result.fillna("-").to_numpy().tolist() == [["a", "b"], ["a", "-"]]
    assert failed_rows(result)[0].reason.startswith("gateway/b: ")
    assert details(result).model.tolist() == ["gateway/a"] * 2 + ["gateway/b"] * 2
    assert (await amap("@row", pl.Series(["p"]), models=MODELS)).to_dicts() == [
        dict(zip(MODELS, "ab", strict=True))
    ]
    assert await amap("@row", ["p"], models=MODELS) == {"gateway/a": ["a"], "gateway/b": ["b"]}


def test_records_nest_under_their_model(server):
    server.default = lambda seen: Say(json.dumps({"label": "x", "why": seen.model, "quote": ""}))
    assert map("@row", pd.Series(["p"]), models=MODELS, type=Verdict)["gateway/b"].why.tolist() == ["b"]
    nested = map("@row", pl.Series(["p"]), models=MODELS, type=Verdict)
    assert nested["gateway/b"].struct.field("why").to_list() == ["b"]


def test_a_reader_of_the_replay_folder_gets_the_same_scores(server, become_a_reader, tmp_path):
    turns = itertools.cycle(["x", "x", "y", "x", "y"])
    server.default = lambda seen: Say(next(turns))
    gold = [{"text": text, "label": "x"} for text in "aab"]
    options = {"truth": "label", "models": MODELS, "repeat": 3}
    replay(tmp_path / "answers")
    first = evaluate(["@text", "So? @text"], gold, **options)
    become_a_reader()
    replay(tmp_path / "answers", offline=True)
    again = evaluate(["@text", "So? @text"], gold, **options)
    pd.testing.assert_frame_equal(again.frame(), first.frame())
    assert details(again).agreement.tolist() == details(first).agreement.tolist()
    assert len(server.requests) == 36


def test_a_refresh_buys_every_draw_again(server):
    for fresh in (False, True, False):
        map("@row", ["a"], repeat=2, models=MODELS, fresh=fresh)
    assert len(server.requests) == 8


def test_a_real_models_draws_differ_and_are_free(smol_model):
    gold = [{"text": "Invent a sentence.", "label": "none"}]
    scores = evaluate("@text", gold, truth="label", model=smol_model, repeat=3, temperature=2, max_tokens=12)
    assert (details(scores).agreement[0] < 1, scores.frame().cost_per_1000[0]) == (True, 0)
