"""Opaque reasoning payloads. They can be checked without state, so they outlive a server."""

from dataclasses import dataclass

from tests.fakes.seen import digest


def seal(host, *contents):
    return "opaque" + digest(host.name, *contents)


@dataclass
class Binding:
    """What a Claude thinking block is bound to: the prompt before it, and the block that preceded it."""

    prefix: str = digest()
    previous: str = digest()

    def advance(self, block):
        if block.kind == "thinking":
            self.previous = digest(block.content["signature"])
        else:
            self.prefix = digest(self.prefix, block.role, block.content)


def sign_thinking(host, seen, text):
    binding = Binding()
    for block in seen.blocks:
        binding.advance(block)
    return "/".join([seal(host, text, binding.prefix, binding.previous), binding.prefix, binding.previous])


def read_signature(host, text, signature):
    """The binding in a signature, or None if this host did not issue it for this text."""
    mark, *bound = signature.split("/")
    return Binding(*bound) if len(bound) == 2 and mark == seal(host, text, *bound) else None
