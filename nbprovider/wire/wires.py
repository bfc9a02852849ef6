"""The wires by name. Each is a module of this package, imported when it is first spoken."""

import functools
import importlib
from typing import Protocol, cast

from nbprovider.request import Request
from nbprovider.wire import decoding
from nbprovider.wire.caching import CacheRules
from nbprovider.wire.encoding import Access, Encoded
from nbprovider.wire.target import Target, WireName


class Wire(Protocol):
    ACCESS: Access
    Decoder: type[decoding.Decoder]

    def encode(self, request: Request, route: Target, stream: bool) -> Encoded:
        """For a request whose options are settled and whose history is adapted."""


@functools.cache
def wire_named(name: WireName) -> Wire:
    return cast(Wire, importlib.import_module(f"nbprovider.wire.{name}"))


def declared_cache_rules(route: Target) -> CacheRules:
    """From the wire's `cache_rules(quirks)`. A wire that sends no cache controls needs none."""
    declare = getattr(wire_named(route.wire), "cache_rules", None)
    return declare(route.quirks) if declare else CacheRules()


def default_output_limit(route: Target) -> int | None:
    """The wire's `DEFAULT_OUTPUT_LIMIT`, which it has if its protocol demands a limit."""
    return getattr(wire_named(route.wire), "DEFAULT_OUTPUT_LIMIT", None)
