"""The question for each row. What the rows share is prepared once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nbprovider.bulk.rows import Rows
from nbprovider.bulk.slips import check_for_slips, reference
from nbprovider.context.described import Described
from nbprovider.context.template import Template
from nbprovider.context.values import describe
from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.engine.formats import INSTRUCTIONS
from nbprovider.engine.options import Options
from nbprovider.engine.question import Question, make_question
from nbprovider.errors import InputError
from nbprovider.messages import Attachment, Message, Text
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.loading import load_config
from nbprovider.spelling import nearest, suggest
from nbprovider.wire.tokens import estimate_text

_MISSING = Described("(missing)")


@dataclass(frozen=True, slots=True)
class Task:
    """What to ask of each row."""

    body: str
    options: Options
    # Goes before the body.
    context: Sequence[Described] = ()
    format: str = "markdown"

    def __post_init__(self) -> None:
        if not isinstance(self.body, str):
            raise InputError("The prompt must be a string.", 'Write map("Classify: @text", frame).')


class RowQuestions:
    """Use it on the caller's thread, where the user's objects live."""

    def __init__(self, task: Task, rows: Rows) -> None:
        self._task, self._rows = task, rows
        place = Text(task.body)
        self.common = make_question(
            Message.user(place),
            task.options | {"let": None},
            context=task.context,
            instruction=INSTRUCTIONS[task.format],
        )
        self.common.request.purpose = "row"
        parts = self.common.request.messages[0].parts
        at = next(index for index, part in enumerate(parts) if part is place)
        self._before, self._after = parts[:at], parts[at + 1 :]

        system = task.options.get("system")
        self._body = Template(task.body)
        self._system = Template(system if isinstance(system, str) else "")
        names = dict.fromkeys((*self._system.names, *self._body.names))
        variables, in_rows = task.options.get("let") or {}, set(rows.names)
        self.row_names = [name for name in names if name in in_rows]
        remember_known_keys(load_config())
        self._shared = {n: describe(variables[n], n) for n in names if n in variables and n not in in_rows}
        unknown = [name for name in names if name not in in_rows and name not in variables]
        for template in (self._system, self._body):
            check_for_slips(template.body, in_rows, self.row_names)
        self._check(unknown)
        self.cache_hints = self._cache_hints() if rows.count > 1 else []
        self.notes = [*self._notes(unknown), *self.cache_hints]
        # The positions of rows with a value too long to be sent whole.
        self.shortened: set[int] = set()

    def build(self, positions: Sequence[int]) -> list[Question | InputError]:
        columns = {name: self._rows.read(name, positions) for name in self.row_names}
        built: list[Question | InputError] = []
        for offset, position in enumerate(positions):
            try:
                built.append(self._question(position, {name: read[offset] for name, read in columns.items()}))
            except InputError as error:
                built.append(error)
        return built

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

    def _question(self, position: int, row: Mapping[str, object]) -> Question:
        if row and all(value is None for value in row.values()):
            raise InputError(f"Not sent: no value for {', '.join(map(reference, row))}.")
        values = dict(self._shared)
        for name, value in row.items():
            values[name] = described = _MISSING if value is None else describe(value, name)
            if described.shortened:
                self.shortened.add(position)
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
        return Question(request, common.options, common.toolbox, common.output)

    def _check(self, unknown: Sequence[str]) -> None:
        """An unknown name may be a handle in the text. It is a slip if it looks like a column."""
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

    def _notes(self, unknown: Sequence[str]) -> list[str]:
        values = self._shared | dict.fromkeys(self.row_names, _MISSING)
        notes = [*self.common.notes, *self._system.fill(values).notes, *self._body.fill(values).notes]
        notes += [f"@{name} is not a column or a variable, and goes as typed." for name in unknown]
        if not self.row_names:
            notes.append("The prompt uses nothing from the row, so each position gets an answer of its own.")
        return list(dict.fromkeys(notes))
