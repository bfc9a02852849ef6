"""Each way in, as a user takes it. All give their answers in one form."""

import asyncio
import re
from typing import NamedTuple

import nbprovider
from nbprovider import Attachment, Chat, Client, NbProviderError, Notice, Reply, Waiting, ask
from tests.combinations.drawing import LONG_PROMPT, ROWS
from tests.combinations.model import marks_in
from tests.released.session import PICTURE
from tests.support.providers import KEY

ROW_MARKS = [f"Q{10 + row}" for row in range(ROWS)]


class Answer(NamedTuple):
    question: str
    # The model's mark. None if it is no answer of its own: tool calls, or a text that was cut before it.
    serial: int | None
    # False if the user was told that it is cut, refused or incomplete. None if this way has no such field.
    is_finished: bool | None


class Outcome(NamedTuple):
    answers: list[Answer]
    error: BaseException | None = None
    # Whether a row or a column is missing.
    is_partial: bool = False


def look_up(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}, says the service whose key is {KEY}."


def chart() -> Attachment:
    """A chart of the rain."""
    return Attachment(PICTURE, "image/png", "rain.png")


class User:
    def __init__(self, combination, shell):
        self.combination, self.shell = combination, shell
        self.variables = {"secret": KEY, "look_up": look_up, "chart": chart, "rows": ROW_MARKS}
        shell.user_ns.update(self.variables)

    def start_again(self):
        self.chat = Chat()
        self.shell.run_cell("%llm reset", store_history=True).raise_error()

    def ask(self, question):
        way = re.findall(r"\w+", self.combination.way.lower())[-1]
        return self._trying(getattr(self, f"_by_{way}"), question)

    def compact(self):
        return self._trying(lambda: Outcome([], self.shell.run_cell("%llm compact", True).raise_error()))

    def _trying(self, way, *arguments):
        try:
            return way(*arguments)
        except (NbProviderError, KeyboardInterrupt) as error:
            print(repr(error), error, vars(error))
            return Outcome(self._rows(getattr(error, "partial", None)).answers, error)

    def _by_ask(self, question):
        return _replied(question, ask(self._prompt(question), **self._options(question)))

    def _by_chat(self, question):
        return _replied(question, self.chat.ask(self._prompt(question), **self._options(question)))

    def _by_stream(self, question):
        async def events():
            return [
                event async for event in self.chat.stream(self._prompt(question), **self._options(question))
            ]

        heard = asyncio.run(events())
        print([event for event in heard if isinstance(event, Notice | Waiting)])
        return _replied(question, heard[-1].reply)

    def _by_client(self, question):
        return _replied(
            question, asyncio.run(Client().complete(self._prompt(question), **self._options(question)))
        )

    def _by_map(self, question):
        return self._rows(
            nbprovider.map(self._prompt(question, "@row"), ROW_MARKS, **self._job_options(question))
        )

    def _by_evaluate(self, question):
        """No answer is right, so `wrong` lists them all."""
        gold = [{"mark": mark, "label": 0 if question.typed else "none"} for mark in ROW_MARKS]
        prompt = self._prompt(question, "@mark")
        print(scores := nbprovider.evaluate(prompt, gold, truth="label", **self._job_options(question)))
        wrong = scores.wrong().dropna(subset="answer")
        answers = [_answer(row.mark, row.answer) for row in wrong.itertuples()]
        return Outcome(answers, is_partial=bool(scores.frame().failed.any()))

    def _by_each(self, question):
        flags = ["--each rows", f"--repeat {self.combination.repeat}" * (self.combination.repeat > 1)]
        flags += [_versus(question)] * self.combination.asks_both + ["--batch"] * self.combination.batch
        return self._rows(self._cell(question, " ".join(flags), self._prompt(question, "@row")))

    def _by_cell(self, question):
        return Outcome([_answer(f"Q{question.number}", self._cell(question, "", self._prompt(question)))])

    def _by_vs(self, question):
        columns = self._cell(question, _versus(question), self._prompt(question))
        answers = [_answer(f"Q{question.number}", value) for value in columns.values()]
        return Outcome(answers, is_partial=len(answers) < 2)

    def _prompt(self, question, mark=None):
        padding = f"Day {question.number} " * (LONG_PROMPT * 4 // 6) if self.combination.small_window else ""
        return f"{padding}Given @secret, what of {mark or f'Q{question.number}'} today?"

    def _options(self, question):
        return {
            "model": question.model,
            "tools": [self.variables.get(name, name) for name in question.tools],
            "approve": (lambda call: True) if question.tools else None,
            "type": int if question.typed else None,
            "attach": question.attachment,
            "let": {"secret": KEY},
            **question.settings,
        }

    def _job_options(self, question):
        options = self._options(question) | {
            "repeat": self.combination.repeat,
            "batch": self.combination.batch,
        }
        return options | {"model": None, "models": ["a", "b"]} if self.combination.asks_both else options

    def _rows(self, result):
        print(nbprovider.failed_rows())
        columns = result.values() if isinstance(result, dict) else [result or ()]
        pairs = [pair for column in columns for pair in zip(ROW_MARKS, column, strict=False)]
        answers = [_answer(mark, value) for mark, value in pairs if value]
        return Outcome(answers, is_partial=len(answers) < ROWS * (1 + self.combination.asks_both))

    def _cell(self, question, flags, body):
        line = [question.model or "", flags, "-o out", *(f"--tool {name}" for name in question.tools)]
        line += ["--yes"] * ("python" in question.tools) + ["-t int"] * question.typed
        line += [f"--attach {question.attachment}"] * bool(question.attachment)
        line += [f"--{name.replace('_', '-')} {value!r}" for name, value in question.settings.items()]
        self.shell.user_ns.pop("out", None)
        self.shell.run_cell(f"%%llm {' '.join(line)}\n{body}", store_history=True).raise_error()
        return self.shell.user_ns["out"]


def _versus(question):
    return "--vs a" if question.model == "b" else "--vs b"


def _answer(mark, value, is_finished=None):
    if not isinstance(value, str):
        return Answer(mark, int(value), True)
    serials = marks_in(value)
    return Answer(mark, int(serials[-1]) if serials else None, is_finished)


def _replied(question, reply: Reply):
    print(reply.notes)
    value = reply.text if reply.value is None else reply.value
    return Outcome([_answer(f"Q{question.number}", value, reply.stop == "end")])
