"""The whole path of a request. Each step calls the one below it, and every way in starts at `answer`.

tool loop → store → validate and recover → resume → fall back → history → retry → meter and wire (`Attempt`)
"""

import asyncio
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from nbprovider.costs.bill import Bill
from nbprovider.engine.attempt import Attempt
from nbprovider.engine.concessions import Negotiation, with_readable_history, without_pdfs
from nbprovider.engine.inline_thinking import ThinkingSplitter
from nbprovider.engine.options import DEFAULT_MAX_ROUNDS
from nbprovider.engine.plan import prepare
from nbprovider.engine.policy import next_step, wait_before
from nbprovider.engine.recovery import (
    FLAWS,
    InvalidAnswer,
    Recovery,
    checked,
    reason_of,
    refuse_invention,
    without_calls,
)
from nbprovider.engine.run import Run, unheard
from nbprovider.engine.window import Window
from nbprovider.errors import (
    ConfigError,
    ContextOverflow,
    EmptyResponse,
    GenerationFailed,
    InputError,
    MalformedOutput,
    ProviderError,
    ReplayError,
    TooManyToolRounds,
)
from nbprovider.events import (
    Emit,
    Event,
    Notice,
    Progress,
    Waiting,
    events_of,
)
from nbprovider.messages import Message, ToolCall, ToolResult
from nbprovider.providers.access import check_access, open_route
from nbprovider.providers.choice import chain_route
from nbprovider.providers.config import MAX_CHAIN
from nbprovider.providers.routes import Route, resolve
from nbprovider.providers.settling import settle
from nbprovider.reply import Reply
from nbprovider.request import Request

if TYPE_CHECKING:
    from nbprovider.engine.compaction import Compaction

MAX_RESUMES = 5
# How often a call may fail in the same words, with no round succeeding in between.
MAX_SAME_FAILURES = 3

_RECORD_FIRST = "Run the notebook once with `%llm replay DIR`, without --offline, and commit the folder."
_NO_MORE_TOOLS = "That was the last round of tools in this turn. Answer now, and say what is left to do."


async def answer(run: Run, emit: Emit) -> Reply:
    """A bridge job, whose caller runs the tools. The usage, cost and time are those of all its calls."""
    run.emit = emit
    for note in run.notes:
        emit(Notice(note))
    return _with_whole_bill(run, await _tool_loop(run, await run.first_request()))


async def compact(run: Run, emit: Emit) -> Reply:
    """A bridge job, for `%llm compact`: the summary of the run's whole history. Its prompt is not sent."""
    from nbprovider.engine.compaction import Compaction, stored_summary

    if not (summary := await stored_summary(run)):
        if run.store and run.store.offline:
            raise ReplayError("No summary is stored for these turns.", _RECORD_FIRST)
        await run.choice.confirm(testing=False)
        request = await run.first_request()
        compaction = Compaction(run, request, window := Window(run.choice.route, request))
        await window.ask_server(run.choice.config, compaction.tokens)
        if isinstance(failure := await _fitted(run, compaction, emit), ProviderError):
            raise failure
        summary = compaction.longest_summary
    return _with_whole_bill(run, summary)


def _with_whole_bill(run: Run, reply: Reply) -> Reply:
    is_lone_call = len(run.calls) == 1 and not reply.replayed
    if is_lone_call or not (bill := run.bill).count:
        return reply
    reply = replace(reply, usage=bill.usage, cost=bill.cost, seconds=bill.seconds, replayed=False)
    partly_known = bill.cost is None and bill.known_cost
    return reply.noting(f"{bill.count} calls: {bill.cost_text}") if partly_known else reply


async def _tool_loop(run: Run, request: Request) -> Reply:
    """After the last round that is allowed, or one that shows it stuck, the model is asked with no tools."""
    max_rounds = run.options.get("max_rounds") or DEFAULT_MAX_ROUNDS
    limit_note = f"the limit on rounds of tools was reached (--max-rounds {max_rounds})"
    failures: Counter[str] = Counter()
    replies = [reply := await _turn(run, request)]
    while reply.tool_calls and not run.single_turn:
        if len(replies) > max_rounds:
            reply = _still_calling(run, reply, max_rounds)
            break
        run.settled_on = run.settled_on if reply.replayed else reply.model
        calls, results = await _run_tools(run, reply.message)
        request = request.followed_by(*reply.lead_in, calls, results)
        # Were stored rounds to end a typed answer, running it again would never reach the model.
        counts = not (run.output and reply.replayed)
        if counts and (stuck := _repeated_failure(calls, results, failures)):
            limit_note = f"the model made the same failing call {MAX_SAME_FAILURES} times ({stuck})"
            max_rounds = len(replies)
            # Without the tool's result, a value would be invented.
            if run.output:
                raise MalformedOutput(
                    f"There is no value: {limit_note}.", "Mend the tool, or use a stronger model."
                )
        if len(replies) == max_rounds:
            request = request.without_tools().followed_by(Message.user(_NO_MORE_TOOLS))
        replies.append(reply := await _turn(run, request))

    run.messages = (*request.messages[len(run.earlier_messages) :], *reply.lead_in, reply.message)
    if len(replies) == 1:
        return reply
    notes = [note for earlier in replies for note in earlier.notes]
    if len(replies) > max_rounds:
        notes.append(limit_note)
    waits = (earlier.first_token_seconds for earlier in replies)
    prices = [earlier.bought_for for earlier in replies if earlier.bought_for is not None]
    reply = reply.with_findings_of(replies[:-1])
    return replace(
        reply,
        notes=tuple(dict.fromkeys(notes)),
        first_token_seconds=next(filter(None, waits), None),
        bought_for=sum(prices) if len(prices) == len(replies) else None,
    )


async def _run_tools(run: Run, message: Message) -> tuple[Message, Message]:
    """The model's message with its calls mended, and the message that holds their results."""
    calls = message.tool_calls
    if not run.toolbox:
        refusal = "No tools are available in this turn. Answer without them."
        return message, Message.user(*(ToolResult(c.id, c.name, refusal, is_error=True) for c in calls))
    calls = run.toolbox.mend(calls)
    mended = iter(calls)
    parts = tuple(next(mended) if isinstance(part, ToolCall) else part for part in message.parts)
    results = await run.toolbox.run(calls, run.emit, run.options.get("approve"))
    return replace(message, parts=parts), Message.user(*results)


def _repeated_failure(calls: Message, results: Message, failures: Counter[str]) -> str | None:
    """Counts this round's failures, and describes the round if it has come too often."""
    failed = [part for part in results.parts if isinstance(part, ToolResult) and part.is_error]
    if not failed:
        failures.clear()
        return None
    asked = [(call.name, call.arguments, call.malformed) for call in calls.tool_calls]
    failures[key := repr((asked, [result.text for result in failed]))] += 1
    return (
        f"{failed[0].name}: {' '.join(failed[0].text.split())[:200]}"
        if failures[key] >= MAX_SAME_FAILURES
        else None
    )


def _still_calling(run: Run, reply: Reply, max_rounds: int) -> Reply:
    """It stops for `tool_calls`, and none is run. The turn is kept, unless it had to give a value."""
    if run.output:
        raise TooManyToolRounds(
            f"The model was still calling tools after {max_rounds} rounds, and gave no value.",
            "Raise --max-rounds, or split the task. What the tools already did is not undone.",
        )
    return without_calls(reply)


async def _turn(run: Run, request: Request) -> Reply:
    """One accepted model turn. Only such a turn is stored, and under the request that began it."""
    if run.store is None:
        run.unstored.append((request, reply := await _recover(run, request)))
        return reply
    if stored := await recall(run, request):
        for event in events_of(stored.message):
            run.emit(event)
        return stored
    if run.store.offline:
        cause = "--fresh needs the model, and replay is offline."
        cause = cause if run.options.get("fresh") else "No answer is stored for this request."
        raise ReplayError(cause, _RECORD_FIRST)
    earlier_calls = len(run.calls)
    reply = await _recover(run, request)
    # What the turn cost includes its repairs.
    calls = run.calls[earlier_calls:]
    bought = reply if len(calls) == 1 else replace(reply, cost=Bill(calls).cost)
    return reply.noting(*await run.store.put(run.store.key(request, run.salt), bought))


async def recall(run: Run, request: Request) -> Reply | None:
    """The stored reply, if it meets the checks that a live one would."""
    if run.store is None or run.options.get("fresh"):
        return None
    key = run.store.key(request, run.salt)
    stored = (await run.store.get([key])).get(key)
    # A refusal is a failed row, which is asked again in whichever round it came.
    if stored and stored.stop == "refusal" and request.purpose == "row" and await run.store.can_buy():
        return None
    return stored and accept_stored(run, stored)


def accept_stored(run: Run, stored: Reply) -> Reply | None:
    try:
        return stored if run.is_raw else checked(run, stored)
    except (*FLAWS, MalformedOutput) as flaw:
        run.emit(Notice(f"The stored answer is not used: {reason_of(flaw)}"))
        return None


async def _recover(run: Run, request: Request) -> Reply:
    """Asks again after a reply that is cut off in mid-call, unreadable, empty, or not of the type."""
    if run.is_raw:
        return await _resume(run, request, run.emit)
    recovery = Recovery(run, request)
    while True:
        splitter = ThinkingSplitter(run.mentions)
        try:
            reply = await _resume(run, recovery.request, splitter.sorting(run.emit))
            if (held := splitter.flush()).text:
                run.emit(held)
            return recovery.finished(checked(run, reply))
        except FLAWS as flaw:
            run.settled_on = run.calls[-1].model
            if isinstance(flaw, InvalidAnswer) and (repaired := await _oversee(run, recovery, flaw)):
                return recovery.finished(repaired)
            recovery.ask_again(flaw)


async def _oversee(run: Run, recovery: Recovery, flaw: InvalidAnswer) -> Reply | None:
    """The invalid reply, with a text that a model of the same provider has repaired."""
    if not (overseer := recovery.overseer(flaw)):
        return None
    model, request = overseer
    run.emit(Notice(f"The answer does not fit the type ({flaw}). Asking {model} to repair it."))
    try:
        outcome = await _retry(run, request, resolve(run.choice.config, model), unheard)
        if isinstance(outcome, ProviderError):
            raise outcome
        repair = checked(run, without_calls(outcome))
        refuse_invention(flaw, repair)
    except (*FLAWS, ProviderError, InputError, MalformedOutput) as failure:
        run.emit(Notice(f"The repair failed: {reason_of(failure)}"))
        return None
    repaired = replace(
        flaw.reply, message=Message.assistant(repair.text, *flaw.reply.citations), value=repair.value
    )
    return repaired.noting(f"repaired by {model}")


async def _resume(run: Run, request: Request, emit: Emit) -> Reply:
    """A turn that the provider paused is sent back until it ends, and its pieces are joined."""
    reply = await _fall_back(run, request, emit)
    for _ in range(MAX_RESUMES):
        if not reply.paused:
            break
        run.settled_on = reply.model
        rest = await _fall_back(run, replace(request.followed_by(reply.message), resumes=True), emit)
        reply = reply.continued_by(rest)
    return reply.noting(f"the provider paused the turn {MAX_RESUMES + 1} times") if reply.paused else reply


async def _fall_back(run: Run, request: Request, emit: Emit) -> Reply:
    """The chosen model; after a failure that allows it, each model of the chain."""
    config = run.choice.config
    if run.settled_on:
        first = resolve(config, run.settled_on)
    else:
        first = run.choice.route
        await run.choice.confirm(testing=request.purpose == "smoke")
    outcome = await _history(run, request, first, emit)
    if isinstance(outcome, Reply):
        return outcome
    if run.settled_on or not run.choice.falls_back:
        raise outcome

    error, note = outcome, f"fallback, because {first.id} failed: {_briefly(outcome)}"
    if len(config.chain) > MAX_CHAIN:
        emit(Notice(f"Only the first {MAX_CHAIN} models of the fallback chain are used."))
    tried = {first.id}
    for entry in config.chain[:MAX_CHAIN]:
        try:
            if (route := chain_route(config, entry)).id in tried:
                continue
            await check_access(config, route)
        except ConfigError as problem:
            cause = f"{error.cause}\nThe fallback `{entry}` cannot be used: {problem.cause}"
            raise ConfigError(cause, problem.remedy) from None
        tried.add(route.id)
        emit(Notice(f"{error.cause} — falling back to {route.id}."))
        try:
            outcome = await _history(run, request, route, emit)
        except InputError as refusal:
            emit(Notice(f"Skipped: {refusal.cause}"))
            continue
        if isinstance(outcome, Reply):
            return replace(outcome, notes=(note, *outcome.notes))
        error = outcome
    raise error


async def _history(run: Run, request: Request, route: Route, emit: Emit) -> Reply | ProviderError:
    """As `_retry`, with as many of the first turns summarised as this model's window calls for."""
    window = Window(route, request)
    outcome = await (
        _compacted(run, request, window, emit) if run.history else _retry(run, request, route, emit)
    )
    if isinstance(outcome, ProviderError):
        if next_step(outcome, route.quirks, retries_left=False, shown=False) == "stop":
            raise outcome
    elif request.purpose != "row":
        outcome.window_share = window.share_of(outcome)
    return outcome


async def _compacted(run: Run, request: Request, window: Window, emit: Emit) -> Reply | ProviderError:
    from nbprovider.engine.compaction import Compaction

    compaction = Compaction(run, request, window)
    await window.ask_server(run.choice.config, compaction.tokens)
    sent = await _fitted(run, compaction, emit)
    while isinstance(sent, Request):
        outcome = await _retry(run, sent, window.route, emit)
        if isinstance(outcome, Reply):
            window.note_answer(outcome, compaction.tokens)
            return outcome.noting(*compaction.notes())
        if not compaction.yields_to(outcome, sent):
            return outcome
        refused, sent = sent, await _fitted(run, compaction, emit)
        if sent == refused:
            return outcome
    return sent


async def _fitted(run: Run, compaction: "Compaction", emit: Emit) -> Request | ProviderError:
    """The request to send, once each summary that it needs is bought, as a turn on the run's bill."""

    def emit_all_but_text(event: Event) -> None:
        if isinstance(event, Notice | Waiting | Progress):
            emit(event)

    while (request := await compaction.next_request()).purpose == "summary":
        emit(Notice(compaction.announcement()))
        summarising = replace(run, request=request, history=(), toolbox=None, output=None)
        summarising.emit, summarising.settled_on = emit_all_but_text, compaction.route.id
        try:
            reply = await _recover(summarising, request)
        except ProviderError as error:
            if not compaction.yields_to(error, request):
                return error
        else:
            emit(Notice(await compaction.keep(reply, summarising.bill)))
        finally:
            run.calls += summarising.calls
    return request


async def _retry(run: Run, request: Request, chosen: Route, emit: Emit) -> Reply | ProviderError:
    """One model's reply, or a failure that leaves room to send less or to fall back. Others are raised."""
    config, pacer = run.choice.config, run.pacer
    if chosen.provider.backend.in_process:
        # An option that it lacks is refused before the model is downloaded or started.
        settle(request, chosen)
    has_files = any(message.attachments for message in request.messages)
    allowed = config.max_retries and config.max_retries + (pacer.extra_retries if pacer else 0)
    retries: Counter[bool] = Counter()
    negotiation = Negotiation(_body_of)
    notes: tuple[str, ...] = ()
    while True:
        attempt = None
        try:
            route, credential = await open_route(config, chosen, emit, images=has_files)
            attempt = Attempt(prepare(request, negotiation.offered(route)), credential, emit)
            reply = await (pacer.send(attempt, run) if pacer else attempt.send(run.calls, run.guard))
            return reply.noting(*attempt.plan.notes, *notes, *negotiation.settle(request, route))
        except ProviderError as failure:
            # It may be kept and raised elsewhere, and the attempt's frames hold the response unmasked.
            error = failure.with_traceback(None)

        if isinstance(error, GenerationFailed) and not run.is_raw:
            # Recovery asks again, and tells the model why.
            raise error
        shown = attempt is not None and attempt.shown and pacer is None
        if attempt and not shown:
            if readable := with_readable_history(request, route, error, emit):
                request = readable
                continue
            if negotiation.yields_named(error, request, route):
                continue
            if as_text := without_pdfs(request, attempt.plan.route, error):
                request, notes = as_text
                continue
            if negotiation.yields_unnamed(error, request, route):
                continue
            error = negotiation.reason(error)
        # Empty responses have a budget of their own.
        empty = isinstance(error, EmptyResponse)
        retries[empty] += 1
        step = next_step(error, chosen.quirks, retries_left=retries[empty] <= allowed, shown=shown)
        if step == "fall_back" or (isinstance(error, ContextOverflow) and not shown):
            return error
        if step == "stop":
            raise error
        seconds = wait_before(retries[empty], error)
        asked = f"; it asks for {error.retry_after:,.0f} s" if (error.retry_after or 0) > seconds else ""
        emit(Waiting(chosen.id, _briefly(error) + asked, seconds))
        await (pacer.pause(error, seconds) if pacer else asyncio.sleep(seconds))


def _body_of(request: Request, route: Route) -> bytes:
    sent = prepare(request, route).http_request()
    return sent.url.encode() + sent.body


def _briefly(error: ProviderError) -> str:
    message = " ".join(error.message.split())
    return f"{error.status or ''} {message[:80]}{'…' * (len(message) > 80)}".strip()
