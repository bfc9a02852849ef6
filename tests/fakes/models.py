"""What OpenAI's and Anthropic's models accept, by name. An unknown name has no rules."""

import re
from dataclasses import dataclass, replace

EFFORTS = ("low", "medium", "high", "xhigh", "max")
ALWAYS_REASONING = ("astra", "gpt-6.1-sol", "gpt-6.2-sol")


@dataclass(frozen=True)
class Gpt:
    version: tuple
    efforts: tuple  # empty if it cannot reason
    default_effort: str


def gpt(model):
    match = re.match(r"gpt-(\d)(?:\.(\d+))?", model)
    if not match:
        return None
    version = (int(match[1]), int(match[2] or 0))
    if version < (5, 0):
        return Gpt(version, (), "none")
    efforts = EFFORTS if version >= (5, 6) else EFFORTS[:4]
    if version == (5, 0):
        efforts = ("minimal", *EFFORTS[:3])
    elif not any(name in model for name in ALWAYS_REASONING):
        efforts = ("none", *efforts)
    return Gpt(version, efforts, "none" if (5, 1) <= version <= (5, 4) else "medium")


@dataclass(frozen=True)
class Claude:
    thinking_types: tuple = ("adaptive",)
    thinks_by_default: bool = True
    hides_thinking: bool = True
    efforts: tuple = EFFORTS
    forced_tool: bool = False
    binds: bool = True
    sampling: bool = False
    prefill: bool = False
    fast: bool = False
    schema_limits: bool = True
    max_output: int = 128_000
    window: int = 1_000_000
    cache_minimum: int = 1024  # assumed, where the vendor states none


_five = Claude(("adaptive", "disabled"), forced_tool=True, binds=False)
_four_seven = replace(_five, thinks_by_default=False)
_four_six = replace(
    _four_seven,
    thinking_types=("adaptive", "enabled", "disabled"),
    hides_thinking=False,
    efforts=("low", "medium", "high", "max"),
    sampling=True,
)
_four_five = replace(
    _four_six,
    thinking_types=("enabled", "disabled"),
    efforts=(),
    prefill=True,
    max_output=64_000,
    window=200_000,
    cache_minimum=4096,
)
CLAUDES = {
    "fable-5-2": Claude(fast=True),
    "mythos-5-2": Claude(fast=True),
    "fable-5-1": Claude(),
    "fable-5": Claude(forced_tool=True, binds=False, cache_minimum=512),
    "mythos-5": Claude(forced_tool=True, binds=False, cache_minimum=512),
    "opus-5-6": Claude(schema_limits=False),
    "opus-5-5": Claude(fast=True),
    "sonnet-5-6": Claude(schema_limits=False),
    "sonnet-5-5": Claude(("adaptive", "between_tools")),
    "haiku-5-5": Claude(("adaptive", "disabled"), forced_tool=True),
    "opus-5": replace(_five, fast=True, cache_minimum=512),
    "sonnet-5": _five,
    "opus-4-8": _four_seven,
    "opus-4-7": replace(_four_seven, cache_minimum=2048),
    "opus-4-6": replace(_four_six, cache_minimum=4096),
    "sonnet-4-6": _four_six,
    "opus-4-5": replace(_four_five, efforts=EFFORTS[:3]),
    "sonnet-4-5": replace(_four_five, cache_minimum=1024),
    "haiku-4-5": _four_five,
}


def claude(model):
    """Reads Anthropic's, Bedrock's and OpenRouter's spellings."""
    match = re.search(r"claude-([a-z]+-\d(?:[-.]\d(?!\d))?)", model)
    return CLAUDES.get(match[1].replace(".", "-")) if match else None
