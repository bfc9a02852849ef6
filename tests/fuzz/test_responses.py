"""A damaged response, followed to wherever it goes: the page, the bill, the store and the next request."""

import contextlib
import importlib
import itertools
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbprovider
from nbprovider import ProviderError
from nbprovider.costs.ledger import ledger
from nbprovider.wire import rate_limits
from nbprovider.wire.decoding import Decoder
from tests.bulk.batch.support import EVERY_API, hurry
from tests.fakes import Raw, Say
from tests.fakes.errors import as_json
from tests.released.session import PICTURE
from tests.support.damage import damage, damaged_json, fuzzing
from tests.support.shell import loaded_shell

SEARCHERS = ("gemini", "anthropic", "openai", "openrouter", "xai", "perplexity")
FOUND = Say("Rain.", "Look.", searches=["rain"], sources=[("https://a.test/", "Rain")], images=[PICTURE])
_numbers = itertools.count()


@pytest.fixture
def shell():
    with loaded_shell(as_kernel=True) as shell:
        yield shell


@pytest.fixture(params=list(itertools.product(SEARCHERS, ("stream", "whole"))), ids="-".join)
def sample(request, connect, monkeypatch):
    """A server, and the events of an answer of its own that holds a search."""
    host, form = request.param
    connect.configure(max_retries=0)
    server, received, feed = connect(host, stream=form == "stream", validate=False), bytearray(), Decoder.feed
    server.default = FOUND
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "feed", lambda self, data: (received.extend(data), feed(self, data)))
        nbprovider.ask("Weather?", tools="web")
    lines = [line[5:] for line in received.splitlines() if line.startswith(b"data: {")]
    return server, [json.loads(line) for line in lines or [received]]


@fuzzing(0.05)
@given(data=st.data())
def test_a_damaged_answer_fails_by_name_or_is_good_for_every_use(sample, shell, tmp_path, data):
    server, events = sample
    shape = "data: {}\n\n" if server.requests[0].stream else "{}"
    body = "".join(shape.format(json.dumps(event)) for event in data.draw(damaged_json(events)))
    server.queue(Raw(body.encode() + b"data: [DONE]\n\n" * server.requests[0].stream))
    nbprovider.replay(tmp_path)
    chat, prompt = f"--chat c{next(_numbers)}", f"Weather on day {next(_numbers)}?"
    sent, booked = len(server.requests), len(ledger.calls)
    with contextlib.suppress(ProviderError):
        shell.run_cell_magic("llm", f"{chat} --tool web", prompt)
        shell.run_cell_magic("llm", f"{chat} --tool web", "And tomorrow?")
    shell.run_cell_magic("llm", "--once --tool web", prompt)
    assert len(server.requests) - sent == len(ledger.calls) - booked
    assert all(0 <= (call.most_cost or 0) < math.inf for call in ledger.calls[booked:])
    assert len(nbprovider.usage(since="1d")) == len(nbprovider.usage())


_AMOUNTS = st.text("0123456789.msh-e ٣²") | st.integers(0, 10**15).map(str) | st.just("9" * 400 + "s")


@fuzzing()
@given(st.sampled_from(rate_limits._HEADERS), _AMOUNTS, _AMOUNTS, _AMOUNTS)
def test_any_headers_give_usable_limits_or_none(names, limit, remaining, reset):
    for found in rate_limits.rate_limits(
        dict(zip(names[1:], (limit, remaining, reset), strict=True))
    ).values():
        assert 0 < found.per_minute < math.inf and 0 <= found.remaining < math.inf


@pytest.mark.parametrize("id", [{}, {"id": []}])
def test_a_search_with_no_usable_id_does_not_end_the_chat(connect, id):
    server, chat = connect("anthropic", stream=False), nbprovider.Chat()
    content = [{"type": "server_tool_use", "name": "web_search", **id}, {"type": "text", "text": "Rain."}]
    server.queue(as_json({"type": "message", "content": content, "stop_reason": "end_turn"}))
    assert [chat.ask(prompt, tools="web").text for prompt in ("Today?", "Tomorrow?")] == ["Rain.", "ok"]


@fuzzing(0.03)
@given(data=st.data())
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("host", EVERY_API)
def test_a_damaged_line_of_a_batch_costs_no_other_row(batch_server, monkeypatch, host, data):
    server, api = batch_server
    rows = [f"row {next(_numbers)}" for _ in range(2)]
    chance, read = data.draw(st.randoms(use_true_random=True)), api.read_result

    def read_damaged(self, line):
        return read(self, damage(line, chance) if f"<{rows[0]}>" in json.dumps(line) else line)

    with monkeypatch.context() as patch:
        patch.setattr(api, "read_result", read_damaged)
        assert nbprovider.map("@row", rows, batch=True)[1] == f"<{rows[1]}>"
    assert [seen.prompt for seen in server.batches.billed].count(rows[1]) == 1


@pytest.fixture
def batch_server(connect, monkeypatch, host):
    hurry(monkeypatch.setattr)
    connect.configure(max_retries=0)
    server = connect(host, validate=False)
    server.default = lambda seen: Say(pieces=[f"<{seen.prompt}>"])
    return server, importlib.import_module(f"nbprovider.wire.{host}_batches").Api
