"""Features drawn together at random, and judged by the record that the servers keep.

Each combination is run with its fault, then with none, and under replay once more, offline.
`pytest tests/combinations --seeds 123:124` runs one again.
"""

import functools
import re
import signal
from collections import Counter

import pytest

import nbprovider
from nbprovider import BudgetExceeded, ConfigError, InputError
from nbprovider.costs.ledger import ledger
from tests.bulk.batch.support import hurry
from tests.combinations.drawing import CHATS, JOBS, SMALL_WINDOW, draw
from tests.combinations.model import PRICES, Model, marks_in
from tests.combinations.ways import User
from tests.support import documents
from tests.support.providers import KEY, eventually
from tests.support.shell import loaded_shell

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# An answer that ended so is handed over, and marked.
MARKED = ("length", "refusal", "incomplete")
# Fields that were added unasked give way to a 400. This one is demanded only by the SDK's type.
AFTER_A_400 = {"Invalid 'tools.0.strict': field required."}
TOO_LONG = re.compile("too long|context|exceeds")
# What a refusal may blame.
FEATURES = re.compile(r"(?i)search|tool|image|PDF|budget|\bcap\b|effort|cache|batch")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(*map(int, metafunc.config.getoption("seeds").split(":"))))


@functools.cache
def files():
    return {
        "notes.txt": f"The notes say that the key is {KEY}.".encode(),
        "photo.jpg": documents.photo(),
        "paper.pdf": documents.pdf("The paper says so."),
    }


@pytest.fixture
def combination(seed):
    return draw(seed)


@pytest.fixture
def shell(combination, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda question: "y")
    with loaded_shell(as_kernel=combination.way != "terminal cell") as shell:
        yield shell


@pytest.fixture
def stoppable(monkeypatch):
    monkeypatch.setattr("nbprovider.bulk.sending.GRACE_SECONDS", 0.1)
    hurry(monkeypatch.setattr)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in files().items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


class Trial:
    def __init__(self, combination, connect, shell):
        self.combination, self.model, self.user = combination, Model(combination), User(combination, shell)
        self.servers = []
        window = {"context_window": SMALL_WINDOW} if combination.small_window == "config" else {}
        for name, host in zip("ab", combination.hosts, strict=True):
            self.servers.append(connect(host, name, prices=PRICES, stream=combination.streams, **window))
            self.servers[-1].context_length = combination.small_window and SMALL_WINDOW
            self.model.serve(name, self.servers[-1])
        # Nothing chooses it. Its key is known whichever the others are.
        self.bystander = connect(name="c", validate=False)
        if combination.fallback:
            connect.configure(fallback={"chain": ["b"]})
        if combination.budget:
            nbprovider.set_budget(combination.budget, per=combination.budget_period)

    def run(self):
        """Every question, from the top."""
        self.user.start_again()
        outcomes, page = [], []
        for question in self.combination.questions:
            if question.number == self.combination.compacts_before:
                outcomes.append(self.user.compact())
            before = len(self.model.record)
            outcomes.append(outcome := self.user.ask(question))
            assert eventually(lambda: "running" not in set(nbprovider.usage().outcome))
            exchanges = self.model.record[before:]
            print(question, outcome, [(e.provider, e.serial, e.shown, e.kind) for e in exchanges], sep="\n")
            rejections = {reason for server in self.servers for reason in server.rejections}
            if self.combination.small_window == "server":
                rejections = {reason for reason in rejections if not TOO_LONG.search(reason)}
            assert rejections <= (AFTER_A_400 if self.combination.fault == "400" else set())
            self.check_works_or_is_refused(outcome, exchanges)
            self.check_answers(question, outcome)
            self.check_what_was_sent(question, exchanges, page)
            if unbound := self.unbound_reply(question, outcome):
                # A turn in which the model neither said nor called anything is left out.
                if unbound.said or unbound.seen.blocks[-1].role == "tool":
                    page.append((unbound.question, *marks_in(unbound.said)))
            elif self.combination.way in CHATS and self.is_a_turn(question, outcome):
                page.append(outcome.answers[0])
        return outcomes

    def unbound_reply(self, question, outcome):
        """One that `-o` did not take. It is on the page all the same, and its footer says how it ended."""
        providers = question.model or "a" if self.combination.asks_both else "ab"
        asked = [e for e in self.model.record if e.question == f"Q{question.number}" and not e.is_for_summary]
        last = next((exchange for exchange in reversed(asked) if exchange.provider in providers), None)
        is_column = self.combination.way == "--vs" and outcome.is_partial and not question.typed
        is_marked = is_column and last and last.kind in ("refusal", "incomplete")
        return last if is_marked or "no answer to bind" in str(outcome.error) else None

    def is_a_turn(self, question, outcome):
        if outcome.is_partial and outcome.answers:
            serial = outcome.answers[0].serial
            return serial is not None and self.model[serial].provider == (question.model or "a")
        return outcome.error is None

    def check_works_or_is_refused(self, outcome, exchanges):
        kinds, error = {exchange.kind for exchange in exchanges}, outcome.error
        assert isinstance(error, KeyboardInterrupt) == ("Stop" in kinds)
        if self.combination.fault in kinds or (self.combination.budget or 5) < 5:
            return
        # A refusal is stored.
        if self.combination.replay and self.combination.fault == "refusal" and not exchanges:
            return
        if error:
            assert isinstance(error, InputError | ConfigError | BudgetExceeded), error
            assert FEATURES.search(error.cause) and not exchanges
        else:
            assert not outcome.is_partial or not exchanges

    def check_answers(self, question, outcome):
        """Unknown is never success."""
        for answer in outcome.answers:
            if answer.serial is None:
                assert not answer.is_finished
                continue
            source = self.model[answer.serial]
            assert source.question in (answer.question, None)
            is_whole = source.kind == "answer" or (source.kind == "Stop" and source.is_in_batch)
            assert is_whole or (source.kind in MARKED and not answer.is_finished)
            assert source.provider in self.chosen(question)

    def chosen(self, question):
        may_fall_back = self.combination.fallback and question.model is None
        return "ab" if may_fall_back or self.combination.asks_both else question.model or "a"

    def check_what_was_sent(self, question, exchanges, page):
        """The model sees what the page shows, and only the model that was chosen sees it."""
        for exchange in exchanges:
            seen = exchange.seen
            assert KEY.encode() not in seen.body or self.combination.fault == "says the key"
            assert exchange.provider in self.chosen(question)
            if exchange.question is None or exchange.is_for_summary:
                continue
            history = list(self.model.in_full(exchange.shown[: exchange.shown.index(exchange.question)]))
            assert history == [str(mark) for turn in page for mark in turn[:2] if mark]
            if question.attachment:
                text = " ".join(text for _, text in seen.turns)
                assert seen.attachments or "The notes say" in text or "The paper says" in text
            assert seen.may_search <= ("web" in question.tools)

    def check_bought_once(self):
        """What was paid for is kept."""
        record = self.model.record
        kept = (
            ("answer", "summary") if self.combination.replay or self.combination.way in JOBS else ("summary",)
        )
        bought = Counter((e.provider, e.kind, e.shown) for e in record if e.kind in kept and e.question)
        # Stop may cut an answer that was on its way beside the one that stalled.
        cut = max(0, sum(nbprovider.usage().outcome == "stopped") - 1)
        assert sum(max(0, times - self.combination.repeat) for times in bought.values()) <= cut, bought

    def check_bill(self):
        """What is spent is seen."""
        record, calls = self.model.record, nbprovider.usage()
        assert self.bystander.requests == []
        # A line that a batch refuses is no call.
        made = [exchange for exchange in record if exchange.seen.usage or not exchange.is_in_batch]
        unsent = len(calls) - len(made) - sum(len(server.rejections) for server in self.servers)
        refused_lines = len(record) - len(made)
        assert 0 <= unsent <= (self.combination.fault == "Stop") * 3 + refused_lines
        assert len(nbprovider.usage(since="1d")) == len(calls)
        billed = sum(exchange.bill for exchange in record)
        assert billed <= (self.combination.budget or billed)
        assert (
            calls.cost.sum() >= sum(e.bill for e in record if e.kind == "answer") - 1e-9
            or unsent
            or ("stopped" in set(calls.outcome))
        )
        assert sum(call.most_cost for call in ledger.calls) >= billed - 1e-9


def test_a_combination(combination, connect, shell, folder, home, stoppable, no_waiting, capsys):
    trial = Trial(combination, connect, shell)
    print(combination)
    if combination.replay:
        nbprovider.replay(folder / "answers")
    trial.run()
    trial.model.is_healthy = True
    healthy = trial.run()
    trial.check_bought_once()
    if (
        combination.replay
        and not any(o.error or o.is_partial for o in healthy)
        and combination.budget in (None, 5)
    ):
        sent = len(trial.model.record)
        nbprovider.replay(folder / "answers", offline=True)
        assert (trial.run(), len(trial.model.record)) == (healthy, sent)
    trial.check_bill()

    shown = "".join(capsys.readouterr())
    print(shown)
    assert KEY not in shown
    stored = [file for file in (*home.rglob("*"), *folder.glob("answers/**/*")) if file.is_file()]
    assert [file for file in stored if KEY.encode() in file.read_bytes()] == []
