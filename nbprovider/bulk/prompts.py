"""The run for each row. What the rows share is prepared once."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from nbprovider.bulk.mistakes import check_for_mistakes, reference
from nbprovider.bulk.rows import Rows
from nbprovider.context.described import Described
from nbprovider.context.template import Template
from nbprovider.context.values import describe
from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.engine.formats import INSTRUCTIONS, content_of
from nbprovider.engine.options import BULK_OPTIONS, OPTIONS, BulkOptions, Options, check_options
from nbprovider.engine.prompting import new_run
from nbprovider.engine.recovery import refused, unfinished
from nbprovider.engine.run import Run
from nbprovider.errors import BudgetExceeded, InputError, MalformedOutput
from nbprovider.messages import Attachment, Message, Text
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.reply import Reply
from nbprovider.runtime.bridge import on_caller
from nbprovider.spelling import nearest, suggest
from nbprovider.wire.tokens import estimate_text

# Runs are built this many at a time, so that memory does not grow with the rows.
BATCH_ROWS = 128
MAX_CONCURRENCY = 1024
_MISSING = Described("(missing)")


@dataclass(frozen=True, slots=True)
class Task:
    """What to ask of each row."""

    body: str
    options: BulkOptions
    # Goes before the body.
    context: Sequence[Described] = ()
    format: str = "markdown"

    def __post_init__(self) -> None:
        if not isinstance(self.body, str):
            raise InputError("The prompt must be a string.", 'Write map("Classify: @text", frame).')
        check_options(self.options, BULK_OPTIONS)
        if (self.options.get("concurrency") or 0) > MAX_CONCURRENCY:
            raise InputError(f"`concurrency` can be up to {MAX_CONCURRENCY:,}.")


class RowPrompts:
    """Made on the caller's thread, where the user's objects live. Each run is a copy of `common`."""

    def __init__(self, task: Task, rows: Rows, salt: str = "") -> None:
        self._task, self._rows, self._salt = task, rows, salt
        place = Text(task.body)
        shared = {name: value for name, value in task.options.items() if name in OPTIONS}
        # A job keeps to one model, unless it is told otherwise.
        options = cast(Options, shared | {"let": None, "fallback": bool(shared.get("fallback"))})
        instruction = INSTRUCTIONS[task.format]
        run = new_run(Message.user(place), options, context=task.context, instruction=instruction)
        self.common = replace(run, request=replace(run.request, purpose="row"), notes=())
        parts = self.common.request.messages[0].parts
        at = next(index for index, part in enumerate(parts) if part is place)
        self._before, self._after = parts[:at], parts[at + 1 :]

        system = task.options.get("system")
        self._body = Template(task.body)
        self._system = Template(system if isinstance(system, str) else "")
        names = dict.fromkeys((*self._system.names, *self._body.names))
        variables, in_rows = task.options.get("let") or {}, set(rows.names)
        self.row_names = [name for name in names if name in in_rows]
        remember_known_keys(self.common.choice.config)
        self._describe = functools.partial(describe, whole=bool(task.options.get("whole")))
        self._shared = {
            n: self._describe(variables[n], n) for n in names if n in variables and n not in in_rows
        }
        unknown = [name for name in names if name not in in_rows and name not in variables]
        for template in (self._system, self._body):
            check_for_mistakes(template.body, in_rows, self.row_names)
        self._check(unknown)
        self.cache_hints = self._cache_hints() if rows.count > 1 else []
        self.notes = [*self._notes(run.notes, unknown), *self.cache_hints]
        # The positions of rows with a value too long to be sent whole.
        self.shortened: set[int] = set()
        # Any other way in which a row's value was changed, and the positions of those rows.
        self.remarks: dict[str, set[int]] = {}

    async def runs(self, positions: Sequence[int]) -> dict[int, Run | InputError]:
        """From a bridge job."""
        built: dict[int, Run | InputError] = await on_caller(functools.partial(self._build, positions))
        return built

    def value_of(self, reply: Reply) -> Any:
        """Raises unless the reply is one that a row can hold."""
        if reply.cut_by_budget:
            cause = "The budget cut an answer short, so that row was not kept."
            raise BudgetExceeded(cause, "Raise it with `%llm budget USD`.")
        if reply.stop == "refusal":
            raise refused(reply)
        if reply.stop == "incomplete":
            raise unfinished(reply)
        if self.common.output:
            return reply.value
        if reply.stop == "tool_calls":
            raise MalformedOutput("The model was still calling tools at the limit.", "Raise --max-rounds.")
        if not reply.text.strip():
            raise MalformedOutput("The output limit came before any text.", "Raise --max-tokens.")
        return content_of(reply.text, self._task.format)

    def shared_system_tokens(self) -> int:
        """Nothing is shared if the system prompt holds a value of the row."""
        if any(name in self.row_names for name in self._system.names):
            return 0
        system = self._system.fill(self._shared).text if self._system.names else self.common.request.system
        return estimate_text(system.text) if system else 0

    def portable(self) -> Task:
        """The task with its variables and files read, and with nothing else of the caller's namespace."""
        context = [
            Described("", (part,)) if isinstance(part, Attachment) else Described(part.text)
            for part in self._before
            if isinstance(part, Attachment | Text)
        ]
        options = self._task.options | {"let": self._shared, "attach": None}
        return replace(self._task, options=options, context=context)

    def _build(self, positions: Sequence[int]) -> dict[int, Run | InputError]:
        columns = {name: self._rows.read(name, positions) for name in self.row_names}
        built: dict[int, Run | InputError] = {}
        for offset, position in enumerate(positions):
            try:
                built[position] = self._run(position, {name: read[offset] for name, read in columns.items()})
            except InputError as error:
                built[position] = error
        return built

    def _run(self, position: int, row: Mapping[str, object]) -> Run:
        if row and all(value is None for value in row.values()):
            raise InputError(f"Not sent: no value for {', '.join(map(reference, row))}.")
        values = dict(self._shared)
        for name, value in row.items():
            values[name] = described = _MISSING if value is None else self._describe(value, name)
            if described.shortened:
                self.shortened.add(position)
            for remark in described.remarks:
                self.remarks.setdefault(remark, set()).add(position)
        common, request = self.common, self.common.request
        body, system = self._body.fill(values), request.system
        attachments = body.attachments
        if self._system.names:
            system, from_system, _ = self._system.fill(values)
            system = system if system.text.strip() else None
            attachments = tuple(dict.fromkeys(from_system + attachments))
        if not body.text.text.strip():
            raise InputError("Not sent: the prompt is empty.")
        message = Message("user", (*self._before, *attachments, body.text, *self._after))
        request = replace(request, messages=(message,), system=system)
        # A prompt that uses nothing from the row gets an answer of its own at each position.
        return replace(common, request=request, salt="" if self.row_names else f"{self._salt}{position}")

    def _check(self, unknown: Sequence[str]) -> None:
        """An unknown name may be a handle in the text. It is a mistake if it looks like a column."""
        for name in self.row_names:
            self._rows.check(name)
        if not self._rows.count and len(self._rows.names) == 1:
            return
        for name in unknown:
            match = nearest(name, self._rows.names)
            if match or not self.row_names or name in (*self._body.braced, *self._system.braced):
                advice = f"Did you mean `{reference(match)}`?" if match else suggest(name, self._rows.names)
                raise InputError(
                    f"`{reference(name)}` is not a column or a variable. Nothing was sent.",
                    f"{advice} To send it as typed, put it between backticks.",
                )

    def _cache_hints(self) -> list[str]:
        shared = [name for name in self._body.names if name in self._shared]
        return [
            f"Every row sends {reference(name)} again, about {tokens:,} tokens. "
            "Move it from the body to -s (`system=`), where it is cached."
            for name in shared
            if (tokens := estimate_text(self._shared[name].text)) >= USUAL_MINIMUM
        ]

    def _notes(self, notes: Sequence[str], unknown: Sequence[str]) -> list[str]:
        values = self._shared | dict.fromkeys(self.row_names, _MISSING)
        notes = [*notes, *self._system.fill(values).notes, *self._body.fill(values).notes]
        notes += [f"@{name} is not a column or a variable, and goes as typed." for name in unknown]
        if not self.row_names:
            notes.append("The prompt uses nothing from the row, so each position gets an answer of its own.")
        return list(dict.fromkeys(notes))
