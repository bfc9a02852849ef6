import datetime
import enum
import json
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix, f1_score

import nbprovider
from nbprovider import BudgetExceeded, InputError, details, evaluate, failed_rows
from nbprovider.costs.ledger import ledger
from tests.bulk.echo import PRICES, echoing
from tests.fakes import Fail, Say

pytestmark = pytest.mark.filterwarnings("ignore:.*failed")

Topic = Literal["bug", "billing", "praise"]
GOLD = {
    "text": ["The app crashes at the start", "I was charged twice in March", "Thanks a lot", "It hangs"],
    "label": ["bug", "billing", "praise", "bug"],
}
RIGHT = dict(zip(*GOLD.values(), strict=True))
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@dataclass
class Ticket:
    topic: Topic
    urgent: bool
    why: str


def text_of(seen):
    return seen.prompt.partition("Answer with JSON")[0].strip()


def say(value):
    return Say(json.dumps(value if isinstance(value, dict) else {"value": value}))


@pytest.fixture
def server(connect):
    server = echoing(connect, prices=PRICES)
    server.default = lambda seen: say("bug")
    return server


@pytest.fixture
def gold():
    return pd.DataFrame(GOLD, index=[7, 7, 8, 9])


@LIBRARIES
def test_each_prompt_and_model_is_scored_as_scikit_learn_would(server, library):
    rng, labels = random.Random(1), ["bug", "billing", "praise"]
    truth = rng.choices(labels, k=25)
    answers = {
        (prompt, model): [one if rng.random() < skill else rng.choice(labels) for one in truth]
        for prompt in "AB"
        for model, skill in (("weak", 0.1), ("strong", 0.7))
    }
    server.default = lambda seen: say(answers[seen.prompt[0], seen.model][int(text_of(seen)[2:])])
    data = library.DataFrame({"n": range(25), "label": truth})
    models = ["gateway/weak", "gateway/strong"]
    scores = evaluate(["A @n", "B @n"], data, truth="label", models=models, type=Topic)

    frame = scores.frame()
    assert isinstance(frame, library.DataFrame)
    assert (list(frame["prompt"]), list(frame["model"])) == (["A @n"] * 2 + ["B @n"] * 2, models * 2)
    for column, referee in {
        "accuracy": accuracy_score,
        "f1": lambda *both: f1_score(*both, average="macro"),
        "kappa": cohen_kappa_score,
    }.items():
        assert list(frame[column]) == pytest.approx([referee(truth, given) for given in answers.values()])
    wrong = sum(a != b for given in answers.values() for a, b in zip(truth, given, strict=True))
    assert (len(scores.wrong()), len(details(scores))) == (wrong, 100)
    counts = np.zeros((3, 3))
    for model, right, given, rows in zip(
        *(scores.confusion()[name] for name in ("model", "truth", "answer", "rows")), strict=True
    ):
        counts[labels.index(right), labels.index(given)] += rows * (model == "gateway/weak")
    weak = answers["A", "weak"] + answers["B", "weak"]
    assert (counts == confusion_matrix(truth * 2, weak, labels=labels)).all()


@pytest.mark.parametrize(("lead", "finding"), [(6, "The best two differ"), (5, "do not tell the best two")])
def test_the_best_two_are_compared_row_by_row(server, lead, finding):
    server.default = lambda seen: say(int(text_of(seen)[2:]) < 15 + lead * (seen.prompt[0] == "B"))
    rows = [{"n": n, "label": True} for n in range(40)]
    scores = evaluate(["A @n", "B @n"], rows, truth="label", type=bool)
    assert scores.difference == ("prompt 2", "prompt 1", lead, 0, pytest.approx(2 / 2**lead))
    assert finding in repr(scores)
    # The intervals alone could not have shown it.
    assert scores.frame().low[1] < scores.frame().high[0]


def test_a_failed_row_is_wrong_even_where_the_right_answer_is_none(server):
    server.default = lambda seen: Fail(400) if text_of(seen) == "b" else say(None)
    data = pd.DataFrame({"text": list("abc"), "label": [None, None, "bug"]}, index=list("xyz"))
    scores = evaluate("@text", data, truth="label", type=Topic | None)
    assert scores.frame().loc[0, ["accuracy", "rows", "failed"]].tolist() == [1 / 3, 3, 1]
    assert (scores.wrong().row.tolist(), scores.wrong().failure.notna().tolist()) == (
        ["y", "z"],
        [True, False],
    )
    assert [row[:2] for row in failed_rows(scores)] == [(1, "y")]
    assert "(failed)" in repr(scores)


def test_a_stored_row_costs_what_it_was_bought_for(server, gold):
    server.queue(Say("It is a bug."))
    first = evaluate("@text", gold, truth="label", type=Topic)
    spent = sum(call.cost for call in ledger.calls)
    again = evaluate("@text", gold, truth="label", type=Topic)
    assert len(server.requests) == 5
    for scores in (first, again):
        assert scores.frame().cost_per_1000[0] == pytest.approx(1000 * spent / 4)
        assert details(scores).cost.sum() == pytest.approx(spent)
    assert (details(first).reused.any(), details(again).reused.all()) == (False, True)


def test_failed_rows_are_in_the_cost_and_an_unknown_cost_is_not_zero(server, connect, gold):
    server.default = lambda seen: Say("no label") if "hangs" in seen.prompt else say("bug")
    cost = evaluate("@text", gold, truth="label", type=Topic).frame().cost_per_1000[0]
    assert cost == pytest.approx(1000 * sum(call.cost for call in ledger.calls) / 4)
    echoing(connect, name="unpriced")
    scores = evaluate("@text", gold, truth="label", model="unpriced")
    assert scores.frame().cost_per_1000.isna().all()
    assert "cost unknown" in repr(scores)


SECRET = {"text": ["a", "b"], "label": ["secret-1", "secret-2"]}


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(SECRET),
        pd.DataFrame(SECRET).set_index("label"),
        pd.DataFrame(SECRET).set_index("label", drop=False),
        pd.DataFrame(SECRET).assign(n=1).set_index(["n", "label"]),
        pd.DataFrame(SECRET).set_index("label").text,
        pd.DataFrame(SECRET).set_index("text").label,
        pl.DataFrame(SECRET),
        pd.DataFrame(SECRET).to_dict("records"),
    ],
)
def test_the_truth_is_no_part_of_a_row(server, data, capsys):
    server.default = Say("secret-1")
    result = nbprovider.map("@row @text", data, truth="label")
    assert len(server.requests) == 2
    assert not any("secret" in seen.prompt or "label" in seen.prompt for seen in server.requests)
    assert "50.0%" in capsys.readouterr().err
    if isinstance(result, pd.Series):
        assert result.index.equals(data.index)
        assert details(result).index.equals(data.index)


@pytest.mark.parametrize(
    "value",
    [
        lambda gold: gold,
        lambda gold: gold.tail(2),
        lambda gold: gold.set_index("label").tail(1),
        lambda gold: gold.label,
        lambda gold: gold.label.tolist(),
        lambda gold: gold.label.to_numpy(),
        lambda gold: gold.label.rename("other"),
        lambda gold: {"examples": [gold.tail(1)]},
        lambda gold: gold.tail(1).to_dict("records"),
        lambda gold: gold.to_csv(),
        lambda gold: dict(RIGHT),
        lambda gold: list(RIGHT.items()),
        lambda gold: pl.DataFrame(GOLD).tail(1),
    ],
)
@pytest.mark.parametrize("where", ["body", "system"])
def test_a_variable_that_holds_the_truth_is_refused(server, gold, value, where):
    body, system = ("@text like @examples", None) if where == "body" else ("@text", "Like @examples")
    with pytest.raises(InputError, match="must not see"):
        evaluate(body, gold, truth="label", system=system, let={"examples": value(gold)})
    assert server.requests == []


def test_other_ways_to_the_truth_are_refused(server, gold, tmp_path):
    gold.to_csv(tmp_path / "gold.csv")
    for prompt, options in [
        ("@text @label", {}),
        ("@text", {"system": "@{label}", "let": {"label": "x"}}),
        ("@row", {}),
        ("@text @backup", {}),
        ("@text", {"attach": tmp_path / "gold.csv"}),
    ]:
        with pytest.raises(InputError, match="must not see"):
            evaluate(["@text?", prompt], gold.assign(backup=gold.label), truth="label", **options)
    assert server.requests == []


def test_the_list_of_labels_and_other_examples_are_welcome(server, gold):
    variables = {
        "labels": gold.label.unique(),
        "counts": gold.label.value_counts(),
        "train": pd.DataFrame({"text": ["The app crashes at the start of a call"], "label": ["bug"]}).tail(),
        "notes": {"limit": 3, "tags": [], "pairs": [(1, 2)]},
    }
    scores = evaluate("@text @labels @counts @train @notes", gold, truth="label", type=Topic, let=variables)
    assert scores.frame().accuracy[0] == 0.5


@pytest.mark.parametrize(
    ("truth", "wanted", "said"),
    [
        (["bug", "feature"], Topic, "'feature'.*\n.*one of 'bug', 'billing', 'praise'"),
        ([0, 1], Topic, "2 rows"),
        ([0, 1], None, "give a type"),
        (["1", "2"], int, "'1', '2'"),
        ([1, 2.5], int, "1 row.*2.5"),
        (["yes", "no"], bool, "'yes'"),
        (["bug,billing", "bug"], list[Topic], "2 rows"),
        ([["bug"], ["other"]], list[Topic], "1 row"),
        (["4 March", "5 March"], datetime.date, "2 rows"),
        (pd.to_datetime(["2026-03-04 10:00", "2026-03-04 00:00"]), datetime.date, "1 row"),
        ([1, 9], {"type": "integer", "maximum": 5}, "9"),
        (["bug", "bug"], Ticket, "no field `label`"),
        ([None, None], Topic, "no values"),
    ],
)
def test_a_truth_that_no_answer_could_equal_is_refused(server, truth, wanted, said):
    with pytest.raises(InputError, match=said):
        evaluate("@text", pd.DataFrame({"text": ["a", "b"], "label": truth}), truth="label", type=wanted)
    assert server.requests == []


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    ("truth", "wanted", "answer", "accuracy"),
    [
        (pd.Series([" Bug", "praise"], dtype="category"), Topic, "bug", 0.5),
        (pd.Series(["a", "A"]), Literal["a", "A"], "a", 0.5),
        (pd.Series(["yes", "no"]), str, "Yes.", 0.5),
        (pd.Series([-1.0, 1.0]), int, -1, 0.5),
        (pd.Series([1, 0]), bool, True, 0.5),
        (pd.Series([False, None], dtype="boolean"), bool, False, 1),
        (pd.Series([0.1, 0.2], dtype="float32"), float, 0.1, 0.5),
        (pd.Series([1.5, 2]), Decimal, "1.50", 0.5),
        (pd.Series(["1.5", "2"]), Decimal, "1.50", 0.5),
        (pd.Series(["2026-03-04 10:00", "2026-03-04"]), datetime.datetime, "2026-03-04T10:00:00", 0.5),
        (pd.Series(["red", Colour.RED]), Colour, "red", 1),
        (pd.to_datetime(["2026-03-04", "2026-03-05"]), datetime.date, "2026-03-04", 0.5),
        (pd.Series([np.array(["bug", "billing"]), []]), list[Topic], ["billing", "bug"], 0.5),
        (pd.Series([[1, 2], [2, 1]]), list[int], [1, 2], 0.5),
        (pd.Series(["bug", ""]), Topic, "bug", 1),
    ],
)
def test_a_truth_is_read_as_people_keep_it(server, truth, wanted, answer, accuracy):
    server.default = say(answer)
    scores = evaluate("@text", pd.DataFrame({"text": ["a", "b"], "label": truth}), truth="label", type=wanted)
    assert scores.frame().accuracy[0] == accuracy
    assert "Scores on" in repr(scores)


@LIBRARIES
def test_rows_with_no_truth_are_not_bought(server, library):
    data = library.DataFrame({"text": list("abcd"), "label": [None, "bug", None, "praise"]})
    scores = evaluate("@text", data, truth="label", type=Topic)
    assert sorted(map(text_of, server.requests)) == ["b", "d"]
    assert (list(scores.wrong()["row"]), list(scores.wrong()["text"])) == ([3], ["d"])
    assert "for want of a truth: 2 rows" in repr(scores)
    assert list(nbprovider.map("@text", data, truth="label", type=Topic)) == ["bug"] * 4


@LIBRARIES
@pytest.mark.parametrize("truth", [["topic", "urgent"], "gold"])
def test_records_are_scored_by_field(server, library, truth):
    server.default = say({"topic": "bug", "urgent": True, "why": "so"})
    right = {"topic": ["bug", "bug", "praise", "bug"], "urgent": [True, False, False, None]}
    records = [dict(zip(right, values, strict=True)) for values in zip(*right.values(), strict=True)]
    data = library.DataFrame({"text": list("abcd")} | (right if truth != "gold" else {"gold": records}))
    scores = evaluate("@row", data, truth=truth, type=Ticket)
    by_field = scores.fields()
    assert (list(by_field["field"]), list(by_field["accuracy"])) == (["topic", "urgent"], [3 / 4, 1 / 3])
    assert list(scores.frame()["accuracy"]) == [0.5]
    assert list(scores.wrong()["answer"]) == [True, "bug", True]
    assert set(map(repr, scores.confusion()["truth"])) == {"'bug'", "'praise'", "True", "False"}
    assert "Confusion matrix, `urgent`" in repr(scores)


def test_a_field_with_an_alias_is_scored_by_its_name(server):
    class Aliased(pydantic.BaseModel):
        kind: Topic = pydantic.Field(alias="class")
        why: str

    server.default = say({"class": "bug", "why": "so"})
    assert evaluate("@text", [{"text": "a", "kind": "bug"}], truth="kind", type=Aliased).frame().accuracy[0]
    with pytest.raises(InputError, match="no answer can equal"):
        evaluate("@text", [{"text": "a", "kind": "other"}], truth="kind", type=Aliased)


def test_prose_in_place_of_a_label_is_pointed_out(server):
    server.default = Say("The answer is yes")
    rows = [{"n": n, "label": "yes"} for n in range(4)]
    said = repr(evaluate("@n", rows, truth="label"))
    assert "0.0%" in said
    assert "In 4 rows, `answer` is none of the truth's labels" in said


def test_with_one_label_kappa_is_undefined_and_the_interval_has_a_width(server):
    scores = evaluate("@n", [{"n": n, "label": "bug"} for n in range(4)], truth="label", type=Topic)
    row = scores.frame().iloc[0]
    assert (row.accuracy, row.high, pd.isna(row.kappa)) == (1, 1, True)
    assert row.low < 0.6
    assert "undefined" in repr(scores)


def test_many_labels_give_the_commonest_mistakes_in_place_of_a_matrix(server):
    server.default = Say("other")
    said = repr(evaluate("@n", [{"n": n % 2, "label": f"class {n % 20}"} for n in range(60)], truth="label"))
    assert "its commonest mistakes" in said


def test_the_estimate_is_of_the_whole_evaluation(server, gold):
    options = {"truth": "label", "type": Topic, "max_estimate": 0.002}
    with pytest.raises(BudgetExceeded, match=r"48 requests.*Nothing was sent"):
        evaluate(["A @text", "B @text"], gold, models=["gateway/a", "gateway/b"], repeat=3, **options)
    assert server.requests == []
    evaluate("A @text", gold, **options)


def test_the_guard_is_on_the_whole_evaluation(server, gold):
    server.default = Say("word " * 2000)
    with pytest.raises(BudgetExceeded, match="It has stopped"):
        evaluate(["A @text", "B @text"], gold, truth="label", repeat=3, max_estimate=0.1)
    costs = [call.cost for call in ledger.calls]
    assert 4 * max(costs) < 0.1
    assert 0.1 - 2 * max(costs) < sum(costs) <= 0.1 + max(costs)


def test_a_model_that_cannot_be_asked_stops_the_others_first(server, connect, gold):
    connect.block(name="keyless", type="openai", base_url=server.url, api_key_env="NO_SUCH_KEY")
    with pytest.raises(nbprovider.ConfigError):
        evaluate("@text", gold, truth="label", models=["gateway", "keyless"])
    assert server.requests == []


def test_a_model_that_never_fits_the_type_loses_and_the_others_go_on(server):
    server.default = lambda seen: Say("prose") if seen.model == "a" else say("bug")
    rows = [{"n": n, "label": "bug"} for n in range(40)]
    scores = evaluate("@n", rows, truth="label", type=Topic, models=["gateway/a", "gateway/b"], concurrency=1)
    assert scores.frame()[["accuracy", "failed"]].to_numpy().tolist() == [[0, 40], [1, 0]]
    assert "stopped early" in failed_rows(scores)[20].reason


def test_a_dead_service_gives_an_error_and_no_score(server, gold, capsys):
    server.default = lambda seen: Fail(401) if seen.model == "b" else say("bug")
    with pytest.raises(nbprovider.AuthenticationFailed):
        evaluate("@text", gold, truth="label", type=Topic, models=["gateway/a", "gateway/b"])
    assert "Stopped at gateway/b" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"truth": "lable"}, "Did you mean `label`"),
        ({"truth": None}, "needs a prompt and a `truth`"),
        ({"truth": pd.Series([1])}, "a column's name"),
        ({"models": "gateway"}, "a list of models"),
        ({"models": ["gateway", "gateway/small"]}, "given twice"),
        ({"models": ["gateway"], "model": "gateway"}, "Put every model"),
        ({"models": ["gateway"], "fallback": True}, "another model's answers"),
        ({"repeat": 101}, "up to 100"),
    ],
)
def test_bad_options_are_refused(server, gold, options, said):
    with pytest.raises(InputError, match=said):
        evaluate("@text", gold, **{"truth": "label"} | options)


def test_dask_is_refused_by_name(server, gold):
    lazy = dd.from_pandas(gold, npartitions=2)
    for name, value in {"truth": "label", "repeat": 3, "models": ["gateway"]}.items():
        with pytest.raises(InputError, match=f"`{name}`.* on a Dask"):
            nbprovider.map("@text", lazy, **{name: value})
    with pytest.raises(InputError, match=r"`evaluate`.* on a Dask"):
        evaluate("@text", lazy, truth="label")
    with pytest.raises(InputError, match=r"`details`.* on a Dask"):
        details(nbprovider.map("@text", lazy))
