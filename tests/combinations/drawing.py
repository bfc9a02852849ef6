"""One seed's choice of features."""

import random
from dataclasses import dataclass

CELLS = ("cell", "terminal cell", "--vs")
CHATS = (*CELLS, "Chat", "Chat.stream")
JOBS = ("map", "--each", "evaluate")
WAYS = (*CHATS, *JOBS, *JOBS[:2], "ask", "Client")
# One of each wire, and then those with rules of their own.
WIRES = ("openai", "openrouter", "anthropic", "bedrock", "ollama", "gemini")
HOSTS = (*WIRES, *WIRES, "xai", "groq", "mistral", "deepseek", "perplexity", "openai_compatible")
BATCH_HOSTS = ("openai", "anthropic", "gemini")
FAULTS = (
    *("401", "402", "400", "429", "503", "no response", "garbage"),
    *("dropped", "ended early", "error event", "length", "refusal", "incomplete", "paused"),
    *("empty", "prose", "cut call", "unknown tool", "says the key", "Stop", "Stop", "Stop"),
)
# As a keyword and as a flag.
SETTINGS = (("system", "Be brief."), ("effort", "high"), ("max_tokens", 3000), ("cache", "long"))
TOOLS = ("look_up", "chart", "python", "files", "web")
ROWS = 3
# In tokens. It holds any one turn, and never four.
SMALL_WINDOW, LONG_PROMPT = 4000, 1100


@dataclass(frozen=True)
class Question:
    """A turn of a chat, or what a job asks of each row."""

    number: int
    # None: the Active model, which may fall back.
    model: str | None
    tools: tuple[str, ...]
    typed: bool
    attachment: str | None
    settings: dict


@dataclass(frozen=True)
class Combination:
    way: str
    # Of the providers `a`, which is Active, and `b`.
    hosts: tuple[str, str]
    streams: bool
    questions: tuple[Question, ...]
    # For a job: the answers to each row, and whether it asks both providers.
    repeat: int
    asks_both: bool
    batch: bool
    # For a chat: who knows that the window is small, and the question before which `%llm compact` is run.
    small_window: str | None
    compacts_before: int | None
    # Whether the model's answers hold a picture.
    draws: bool
    replay: bool
    fallback: bool
    # In US dollars, and for what period. None is this kernel's life.
    budget: float | None
    budget_period: str | None
    fault: str | None
    # The requests that meet it, counted from 0 over both providers.
    faulty: range


def draw(seed):
    chance = random.Random(seed)

    def sometimes(share, *choices):
        return chance.choice(choices) if chance.random() < share else None

    def question(number):
        share = 0.05 if way == "--vs" or batch else 0.25
        tools = tuple(name for name in TOOLS if chance.random() < share)
        settings = dict(setting for setting in SETTINGS if chance.random() < 0.15)
        if tools and way != "Client" and chance.random() < 0.2:
            settings["max_rounds"] = 1
        return Question(
            number,
            model=sometimes(0.35, "a", "b", "b"),
            tools=tools,
            typed=chance.random() < 0.35,
            attachment=sometimes(0.35, "notes.txt", "photo.jpg", *["paper.pdf"] * (not small_window)),
            settings=settings,
        )

    way = chance.choice(WAYS)
    batch = way in JOBS and chance.random() < 0.4
    small_window = sometimes(0.4 * (way in CHATS), "config", "server")
    turns = chance.randint(2, 4) + bool(small_window) if way in CHATS else 1
    questions = tuple(map(question, range(turns)))
    hosts = (*BATCH_HOSTS * 9, *WIRES) if batch else HOSTS
    fault = sometimes(0.8, *FAULTS)
    first = chance.randrange(ROWS + 1 if way in JOBS else len(questions) + 1 + 2 * bool(small_window))
    return Combination(
        way,
        hosts=(chance.choice(hosts), chance.choice(hosts)),
        streams=chance.random() < 0.8,
        questions=questions,
        repeat=sometimes(0.3 * (way in JOBS), 2) or 1,
        asks_both=way == "--vs" or (way in JOBS and chance.random() < 0.3),
        batch=batch,
        small_window=small_window,
        compacts_before=sometimes(0.2 * (way in CELLS), 1, 2),
        draws=chance.random() < 0.15,
        replay=chance.random() < 0.6,
        fallback=chance.random() < 0.5,
        budget=sometimes(0.4, 0.004, 0.02, 0.1, 5.0, 5.0),
        budget_period=sometimes(0.3, "day"),
        fault=fault,
        faulty=range(first, first + (1 if fault == "Stop" else chance.choice((1, 1, 2, 6)))),
    )
