import dataclasses
import gc
import json
import tracemalloc
import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import Attachment, Chat, Message, Text, Usage
from nbprovider.costs.fingerprints import Fingerprinter
from nbprovider.costs.ledger import ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.metering import start_call
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.redaction import remember
from nbprovider.request import Request
from nbprovider.runtime.attribution import current_cell
from tests.costs.staging import document
from tests.fakes import Fail, Say

PROVIDER = Provider("gateway", "openai_compatible")


async def enter(request):
    return (await start_call(request, route_for(PROVIDER, "small"))).end("ok", Usage(5000, 300))


async def bytes_kept_per_call(requests, count):
    # What the first call loads is kept once, not per call.
    await enter(requests(-1))
    gc.collect()
    tracemalloc.start()
    try:
        for number in range(count):
            await enter(requests(number))
        ledger_file.catch_up()
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / count
    finally:
        tracemalloc.stop()


def test_retries_are_entered_with_their_cell_and_chat(connect, no_waiting):
    connect("anthropic").queue(Fail(529), Say("ok"))
    token = current_cell.set("In[7]")
    try:
        reply = Chat(name="sales").ask("Hi")
    finally:
        current_cell.reset(token)
    refused, answered = ledger.calls
    assert (refused.outcome, refused.cost, refused.cell) == ("rejected", 0, "In[7]")
    assert (answered.chat, answered.model, answered.cost) == ("sales", reply.model, reply.cost)
    assert 0 < answered.first_token_seconds <= answered.seconds


def test_a_call_is_plain_data_without_the_providers_settings(connect):
    connect("anthropic", headers={"x-team": "research"})
    Chat().ask("Hi")
    written = json.dumps(dataclasses.asdict(ledger.calls[0]))
    assert "anthropic/claude" in written
    assert "research" not in written


def test_a_chat_is_compared_with_its_own_previous_response(connect):
    server = connect("anthropic")
    first, other = Chat(name="first"), Chat(name="other")
    for chat in (first, other, first):
        chat.ask("Hi")
    compared = [seen.json["diagnostics"]["previous_message_id"] for seen in server.requests]
    assert compared == [None, None, server.requests[0].reply_id]


async def test_a_prompt_that_changes_each_time_is_not_kept_each_time():
    text = document(5000)

    def stamped(number):
        return Request((Message.user("Hi"),), Text(f"{number} {text}"), chat="main")

    assert await bytes_kept_per_call(stamped, 500) < 1500


async def test_rows_add_little_memory():
    text = document(500)

    def row(number):
        return Request((Message.user(f"{number} {text}"),), Text(text), purpose="row")

    assert await bytes_kept_per_call(row, 3000) < 500


async def test_an_attachment_does_not_stay_alive():
    class Data(bytes):
        pass

    data = Data(b"\x89PNG")
    data.witness = witness = lambda: None
    alive = weakref.ref(witness)
    await enter(Request((Message.user(Attachment(data, "image/png", "plot.png"), "Why?"),), chat="main"))
    del data, witness
    gc.collect()
    assert alive() is None


async def test_an_excerpt_holds_no_part_of_a_key():
    remember(key := "sk-" + "abcdefghij" * 10)
    for number in range(2):
        call = await enter(Request((Message.user("Hi"),), Text(f"{number} {key}")))
    assert call.prompt.change.after == "[masked]"


@settings(derandomize=True)
@given(st.text(max_size=200), st.text(max_size=200))
def test_the_excerpts_surround_the_first_difference(start, end):
    fingerprinter = Fingerprinter()
    for middle in ("\U0010ffffa", "\U0010ffffb"):
        prompt, size = fingerprinter.take(Request((Message.user("Hi"),), Text(start + middle + end)))
    assert start[-20:] + "\U0010ffffa" + end[:20] in prompt.change.before
    assert start[-20:] + "\U0010ffffb" + end[:20] in prompt.change.after
    assert prompt.change.repeated == size - 1
