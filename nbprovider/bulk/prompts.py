"""The run for each row. What the rows share is prepared once."""

import functools
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from nbprovider.bulk.mistakes import check_for_mistakes, check_inserted, reference, unused_rows
from nbprovider.bulk.pacing import MAX_CONCURRENCY
from nbprovider.bulk.rows import Rows, is_blank
from nbprovider.context.described import Described
from nbprovider.context.template import Template
from nbprovider.context.values import describe
from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.engine.formats import INSTRUCTIONS, content_of
from nbprovider.engine.options import BULK_OPTIONS, OPTIONS, BulkOptions, Options, check_options
from nbprovider.engine.prompting import MAX_PROMPT_CHARACTERS, names_python, new_run
from nbprovider.engine.recovery import refused, unfinished
from nbprovider.engine.run import Run
from nbprovider.errors import BudgetExceeded, InputError, MalformedOutput
from nbprovider.messages import Attachment, Message, Text
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.reply import Reply
from nbprovider.request import Request, ToolSpec
from nbprovider.runtime.bridge import on_caller
from nbprovider.spelling import nearest, suggest
from nbprovider.store.records import RequestKeys, request_key
from nbprovider.wire.tokens import estimate_text

_MISSING = Described("(missing)")


@dataclass(frozen=True, slots=True)
class Task:
    """What to ask of each row."""

    body: str
    options: BulkOptions
    # Goes before the body.
    context: Sequence[Described] = ()
    format: str = "markdown"
    # For a task that is one of several passes over the same rows, its number from 0. Each gets new answers.
    draw: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.body, str):
            raise InputError("The prompt must be a string.", 'Write map("Classify: @text", frame).')
        check_options(self.options, BULK_OPTIONS)
        if names_python(self.options.get("tools")):
            raise InputError("The `python` tool cannot run once per row.", "Give a function of your own.")
        if (self.options.get("concurrency") or 0) > MAX_CONCURRENCY:
            raise InputError(f"`concurrency` can be up to {MAX_CONCURRENCY:,}.")

    @property
    def is_sampling(self) -> bool:
        """Whether equal rows are separate draws."""
        params = self.options.get("params") or {}
        # Ollama and Gemini keep it in a table.
        tables = (*(table for table in params.values() if isinstance(table, Mapping)), params, self.options)
        temperature = next((table["temperature"] for table in tables if "temperature" in table), None)
        return self.draw is not None or (isinstance(temperature, int | float) and temperature > 0)


@dataclass(slots=True, eq=False)
class Row:
    """A row that can be asked. `RowPrompts` makes its request and its run."""

    position: int
    values: Mapping[str, Described]
    # How many equal rows came before it, where they are separate draws.
    draw: int = 0
    salt: str = ""
    # What its answer is stored under.
    key: str = ""
    # White space after the body, which only a row that an earlier release stored has.
    ending: str = ""
    # It has a stored answer that will not do; or one that will, and that a run must carry on from.
    is_stale: bool = False
    is_begun: bool = False
    # Why it failed for the author of a replay folder, if it cannot be asked again.
    failure: str = ""


class RowPrompts:
    """Made on the caller's thread, where the user's objects live. Each run is a copy of `common`."""

    def __init__(self, task: Task, rows: Rows, partition: int = 0) -> None:
        self._task, self._rows, self._partition = task, rows, f"{partition}:" if partition else ""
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
        self._body = Template(task.body.rstrip())
        # 0.1.0 sent the body as typed, and a cell's ends with a newline.
        self._former_endings = list(dict.fromkeys(filter(None, (task.body[len(self._body.body) :], "\n"))))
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
            check_for_mistakes(template.body, in_rows, self.row_names, self._shared)
        for name, described in self._shared.items():
            check_inserted(name, described.text, in_rows, self.row_names)
        self._check(unknown)
        self.cache_hints = self._cache_hints() if rows.count > 1 else []
        self.notes = [*self._notes(run.notes, unknown), *self.cache_hints]
        # The positions of rows with a value too long to be sent whole.
        self.shortened: set[int] = set()
        # Any other way in which a row's value was changed, and the positions of those rows.
        self.remarks: dict[str, set[int]] = {}
        self._system_varies = any(name in self.row_names for name in self._system.names)
        self._tools: tuple[ToolSpec, ...] = ()
        self._blank = Row(0, self._shared | dict.fromkeys(self.row_names, _MISSING))
        self._keys: RequestKeys | None = None

    async def rows(self, positions: Sequence[int], draws: Counter[str]) -> tuple[list[Row], dict[int, str]]:
        """From a bridge job. Those that can be asked, and by position why each of the others cannot.

        `draws` counts the equal rows that have been met so far.
        """
        if self._keys is None:
            self._tools = (await self.common.first_request()).tools
            self._keys = RequestKeys(lambda text: self._request(self._blank, Text(text)))
        built: tuple[list[Row], dict[int, str]] = await on_caller(lambda: self._build(positions, draws))
        return built

    async def copies(self, sample: Sequence[int], positions: range) -> dict[int, int]:
        """From a bridge job. For each row of the sample, how many at `positions` share its request."""
        if self._task.is_sampling or not self.row_names:
            return dict.fromkeys(sample, 1)
        found: dict[int, int] = await on_caller(lambda: self._rows.copies(self.row_names, sample, positions))
        return found

    @property
    def digest(self) -> str:
        """Of the request that the rows share, whatever their columns are called."""
        return request_key(self.request(self._blank))[:12]

    def request(self, row: Row) -> Request:
        """The first of its run."""
        body = self._body.text(row.values)
        return self._request(row, replace(body, text=body.text + row.ending) if row.ending else body)

    def run(self, row: Row) -> Run:
        return replace(self.common, request=self.request(row), salt=row.salt)

    def former(self, row: Row, *, any_draw: bool) -> list[Row]:
        """The row as 0.1.0 may have stored it, where equal rows had one answer."""
        forms = [(row.salt, ending) for ending in self._former_endings]
        if any_draw and row.draw:
            forms += [(self._salt(row.position, 0), ending) for ending in ("", *self._former_endings)]
        return [self._keyed(Row(row.position, row.values, salt=salt, ending=end)) for salt, end in forms]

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
        if reply.message.attachments and not reply.text.strip():
            return reply.message.attachments[0]
        if not reply.text.strip():
            raise MalformedOutput("The output limit came before any text.", "Raise --max-tokens.")
        return content_of(reply.text, self._task.format)

    @property
    def body_digest(self) -> str:
        """Jobs that differ in it are taken to share no request."""
        return hashlib.sha256(self._body.body.encode(errors="replace")).hexdigest()[:16]

    def shared_system_tokens(self) -> int:
        """Nothing is shared if the system prompt holds a value of the row."""
        if self._system_varies:
            return 0
        system = self._system.fill(self._shared).text if self._system.names else self.common.request.system
        return estimate_text(system.text) if system else 0

    def shared_texts(self) -> list[str]:
        """What every row sends beside the prompt as typed: its variables, files and cells."""
        before = [part.text for part in self._before if isinstance(part, Text)]
        return [*before, *(value.text for value in self._shared.values())]

    def portable(self) -> Task:
        """The task with its variables and files read, and with nothing else of the caller's namespace."""
        context = [
            Described("", (part,)) if isinstance(part, Attachment) else Described(part.text)
            for part in self._before
            if isinstance(part, Attachment | Text)
        ]
        options = self._task.options | {"let": self._shared, "attach": None}
        return replace(self._task, options=options, context=context)

    def _build(self, positions: Sequence[int], draws: Counter[str]) -> tuple[list[Row], dict[int, str]]:
        columns = [self._rows.read(name, positions) for name in self.row_names]
        rows, unsendable, is_sampling = [], {}, self._task.is_sampling
        for position, *cells in zip(positions, *columns, strict=True):
            try:
                row = self._keyed(Row(position, self._values(position, cells), salt=self._salt(position, 0)))
            except InputError as error:
                unsendable[position] = error.cause
                continue
            if is_sampling:
                row.draw = draws[row.key]
                draws[row.key] += 1
            if row.draw:
                row.salt = self._salt(position, row.draw)
                self._keyed(row)
            rows.append(row)
        return rows, unsendable

    def _salt(self, position: int, draw: int) -> str:
        """What keeps apart the answers to equal requests. The first draw of the first pass has none."""
        # A prompt that uses nothing from the row gets an answer of its own at each position.
        salt = "" if self.row_names else f"{self._partition}{position}"
        if draw:
            salt += f" draw {self._partition}{draw}"
        return f"{salt} pass {self._task.draw}" if self._task.draw else salt

    def _values(self, position: int, cells: Sequence[object]) -> dict[str, Described]:
        values, is_empty = dict(self._shared), bool(cells)
        for name, cell in zip(self.row_names, cells, strict=True):
            is_empty &= is_blank(cell)
            values[name] = described = _MISSING if cell is None else self._describe(cell, name)
            if described.shortened:
                self.shortened.add(position)
            for remark in described.remarks:
                self.remarks.setdefault(remark, set()).add(position)
        if is_empty:
            raise InputError(f"Not sent: no value for {', '.join(map(reference, self.row_names))}.")
        return values

    def _keyed(self, row: Row) -> Row:
        text = self._body.text(row.values).text
        if not text.strip():
            raise InputError("Not sent: the prompt is empty.")
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise InputError(f"Not sent: the prompt has over {MAX_PROMPT_CHARACTERS:,} characters.")
        has_files = any(row.values[name].attachments for name in self.row_names)
        if self._keys and not (has_files or self._system_varies):
            row.key = self._keys.key(text + row.ending, row.salt)
        else:
            row.key = request_key(self.request(row), row.salt)
        return row

    def _request(self, row: Row, body: Text) -> Request:
        request, values = self.common.request, row.values
        system = request.system
        if self._system.names:
            system = self._system.text(values)
            system = system if system.text.strip() else None
        names = (name for name in (*self._system.names, *self._body.names) if name in values)
        attachments = dict.fromkeys(file for name in names for file in values[name].attachments)
        message = Message("user", (*self._before, *attachments, body, *self._after))
        return replace(request, messages=(message,), system=system, tools=self._tools)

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
        if not (self.row_names or self._rows.are_placeholders):
            raise unused_rows(self._rows.names)
        if self._rows.are_file_names(self.row_names):
            raise InputError(
                "These strings name files, and a string is never read as a path. Nothing was sent.",
                "For the contents, give `[Path(name) for name in ...]` or `column.map(Path)`. "
                "For the names alone, give `[repr(name) for name in ...]`.",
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
