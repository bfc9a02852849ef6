import pytest
from anthropic.types import Message
from openai.types.responses import Response

from tests.referees.bodies import CHAT, CLOSED, MESSAGES, RESPONSES, USER, assistant, converse, user

CONTEXT = "word" * 2000  # 2,000 tokens
ANSWER = {"role": "assistant", "content": "ok"}
MARK = {"type": "ephemeral"}
LONG_MARK = MARK | {"ttl": "1h"}


def text(words, marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


def marked(role, words):
    part = {"type": "input_text", "text": words, "prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"role": role, "content": [part]}


def counts(server, *steps):
    """Tokens read and written by each request. A number lets that many seconds pass."""
    found = []
    for step in steps:
        if isinstance(step, int):
            server.now += step
        else:
            step.json(server)
            found.append((server.requests[-1].usage["cached"], server.requests[-1].usage["written"]))
    return found


SYSTEM = {"role": "developer", "content": CONTEXT}
IMPLICIT = RESPONSES.but(input=[SYSTEM, USER])
EXPLICIT = RESPONSES.but(
    input=[marked("developer", CONTEXT), USER], prompt_cache_options={"mode": "explicit"}
)
EXPLICIT_LONG = EXPLICIT.but(prompt_cache_options={"mode": "explicit", "ttl": "12h"})
EARLIER_GPT = IMPLICIT.but(model="gpt-5.5")
CLAUDE = MESSAGES.but(system=[text(CONTEXT, MARK)])
CLAUDE_LONG = MESSAGES.but(system=[text(CONTEXT, LONG_MARK)])
AUTOMATIC = MESSAGES.but(system=CONTEXT, cache_control=MARK)
BEDROCK = converse().but(system=[{"text": CONTEXT}, {"cachePoint": {"type": "default"}}])
ROUTED = CHAT.on("openrouter").but(model="anthropic/claude-sonnet-4.6", messages=[user(text(CONTEXT))])
WRITE, READ, NOTHING = (0, 2000), (2000, 0), (0, 0)
FIRST_TURN = EXPLICIT.but(input=[marked("developer", CONTEXT), marked("user", "hi")])
INSTRUCTED = RESPONSES.but(instructions=CONTEXT)

CASES = {
    "before 5.6, reads come in steps and writes are free": ([EARLIER_GPT] * 2, [NOTHING, (1920, 0)]),
    "before 5.6, part of a message can match": (
        [
            EARLIER_GPT,
            EARLIER_GPT.but(input=CONTEXT[:6000]),
            EARLIER_GPT.but(input=CONTEXT[:5200] + "x" * 999),
        ],
        [NOTHING, NOTHING, (1280, 0)],
    ),
    "before 5.6, five minutes": ([EARLIER_GPT, 301, EARLIER_GPT], [NOTHING] * 2),
    "before 5.6, a day on request": (
        [EARLIER_GPT.but(prompt_cache_retention="24h"), 80_000, EARLIER_GPT],
        [NOTHING, (1920, 0)],
    ),
    "implicit follows a chat": (
        [IMPLICIT, IMPLICIT.but(input=[SYSTEM, USER, ANSWER, USER])],
        [(0, 2001), (2001, 2)],
    ),
    "implicit pays for each new question": (
        [IMPLICIT, IMPLICIT.but(input=[SYSTEM, USER | {"content": "ho"}])],
        [(0, 2001)] * 2,
    ),
    "implicit holds on Chat": ([CHAT.but(model="gpt-6-luna", messages=[SYSTEM])] * 2, [WRITE, READ]),
    "explicit with no breakpoint is off": ([EXPLICIT.but(input=[SYSTEM, USER])] * 2, [NOTHING] * 2),
    "explicit below the minimum": ([EXPLICIT.but(input=[marked("user", "word" * 1023)])] * 2, [NOTHING] * 2),
    "explicit, renewed by a read": (
        [EXPLICIT, 1799, EXPLICIT, 1799, EXPLICIT, 1801, EXPLICIT],
        [WRITE, READ, READ, WRITE],
    ),
    "explicit for 12 hours": ([EXPLICIT_LONG, 40_000, EXPLICIT_LONG], [WRITE, READ]),
    "explicit matches a breakpoint that is kept": (
        [FIRST_TURN, FIRST_TURN.but(input=[*FIRST_TURN.body["input"], ANSWER, marked("user", "ho")])],
        [(0, 2001), (2001, 2)],
    ),
    "explicit misses a breakpoint that has moved": (
        [FIRST_TURN, FIRST_TURN.but(input=[*EXPLICIT.body["input"], ANSWER, marked("user", "ho")])],
        [(0, 2001), (2000, 3)],
    ),
    "instructions are cached on 6.0": ([INSTRUCTED] * 2, [(0, 2001), (2001, 0)]),
    "instructions are not cached on 6.2": ([INSTRUCTED.but(model="gpt-6.2-sol")] * 2, [NOTHING] * 2),
    "Claude needs a marker": ([MESSAGES.but(system=CONTEXT)] * 2, [NOTHING] * 2),
    "Claude, renewed by a read": (
        [CLAUDE, 299, CLAUDE, 299, CLAUDE, 301, CLAUDE],
        [WRITE, READ, READ, WRITE],
    ),
    "Claude for an hour": ([CLAUDE_LONG, 3599, CLAUDE_LONG, 3601, CLAUDE_LONG], [WRITE, READ, WRITE]),
    "Claude's minimum depends on the model": ([CLAUDE.but(model="claude-haiku-4-5")] * 2, [NOTHING] * 2),
    "Claude looks back 20 blocks": (
        [AUTOMATIC, AUTOMATIC.but(messages=[USER, assistant(*[text("a")] * 18), USER])],
        [(0, 2001), (2001, 19)],
    ),
    "Claude looks back no further": (
        [AUTOMATIC, AUTOMATIC.but(messages=[USER, assistant(*[text("a")] * 19), USER])],
        [(0, 2001), (0, 2021)],
    ),
    "Claude's effort loses only the messages": (
        [CLAUDE.but(cache_control=MARK), CLAUDE.but(cache_control=MARK, output_config={"effort": "low"})],
        [(0, 2001), (2000, 1)],
    ),
    "Claude's speed loses everything": (
        [
            CLAUDE.but(model="claude-opus-5-5"),
            CLAUDE.but(model="claude-opus-5-5", speed="fast").with_headers(
                {"anthropic-beta": "fast-mode-2026-02-01"}
            ),
        ],
        [WRITE] * 2,
    ),
    "Bedrock": ([BEDROCK, BEDROCK, 301, BEDROCK], [WRITE, READ, WRITE]),
    "OpenRouter's Claude needs a marker": ([ROUTED] * 2, [NOTHING] * 2),
    "OpenRouter passes markers on": ([ROUTED.but(cache_control=MARK)] * 2, [WRITE, READ]),
}


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_reads_and_writes(serve, steps, expected):
    assert counts(serve(steps[0].host), *steps) == expected


def test_writes_are_split_by_ttl(serve):
    usage = CLAUDE_LONG.but(cache_control=MARK).json(serve("anthropic"))["usage"]
    assert usage["cache_creation"] == {"ephemeral_1h_input_tokens": 2000, "ephemeral_5m_input_tokens": 1}
    details = EXPLICIT_LONG.json(serve())["usage"]["input_tokens_details"]
    assert details["cache_write_tokens_details"] == {"ttl_12h_tokens": 2000, "ttl_30m_tokens": 0}


def compared(server, post, reply_id):
    post = post.but(prompt_cache_options={"mode": "explicit", "comparison_response_id": reply_id})
    return Response.model_validate(post.json(server)).prompt_cache_diagnostics


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": "gpt-6-sol"}, "model_changed"),
        ({"prompt_cache_key": "other"}, "prompt_cache_key_changed"),
        ({"service_tier": "priority"}, "service_tier_changed"),
        (
            {"tools": [{"type": "function", "name": "f", "parameters": CLOSED, "strict": True}]},
            "tools_changed",
        ),
        ({"text": {"format": {"type": "json_object"}}}, "text_format_changed"),
        ({"reasoning": {"effort": "low"}}, "reasoning_effort_changed"),
        ({"text": {"verbosity": "low"}}, "verbosity_changed"),
        ({"input": [marked("developer", "12:00 " + CONTEXT), USER]}, "input_changed"),
    ],
)
def test_openai_explains_a_miss(serve, change, reason):
    server = serve()
    found = compared(server, EXPLICIT.but(**change), EXPLICIT.json(server)["id"])
    assert (found.type, found.reason, found.cache_missed_tokens) == ("cache_miss", reason, 2000)


def test_openai_s_other_verdicts(serve):
    server = serve()
    first = EXPLICIT.json(server)["id"]
    assert compared(server, EXPLICIT, first).type == "cache_hit"
    assert compared(server, EXPLICIT, "resp_unknown").type == "comparison_response_not_found"
    server.now += 2000
    assert compared(server, EXPLICIT, first).type == "unavailable"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"messages": [USER, ANSWER, USER]}, None),
        ({"model": "claude-opus-5-6"}, "model_changed"),
        ({"tools": [{"name": "f", "input_schema": CLOSED}]}, "tools_changed"),
        ({"system": "Other."}, "system_changed"),
        ({"messages": [USER | {"content": "ho"}]}, "messages_changed"),
        ({"thinking": {"type": "adaptive"}}, "unavailable"),
        ({"diagnostics": {"previous_message_id": "msg_unknown"}}, "previous_message_not_found"),
    ],
)
def test_anthropic_explains_a_miss(serve, change, reason):
    server = serve("anthropic")
    first = AUTOMATIC.but(diagnostics={"previous_message_id": None}).json(server)
    second = AUTOMATIC.but(diagnostics={"previous_message_id": first["id"]}).but(**change).json(server)
    found = Message.model_validate(second).diagnostics
    assert (first["diagnostics"], found and found.cache_miss_reason.type) == (None, reason)
