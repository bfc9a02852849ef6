"""The wires by name. Each is a module of this package, imported when it is first spoken."""

import functools
import importlib
from typing import Protocol, cast

from nbprovider.request import Request
from nbprovider.wire import decoding
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.target import Target, WireName


class Wire(Protocol):
    Decoder: type[decoding.Decoder]

    def encode(self, request: Request, route: Target, stream: bool) -> Encoded:
        """For a request whose options are settled and whose history is adapted."""


@functools.cache
def wire_named(name: WireName) -> Wire:
    return cast(Wire, importlib.import_module(f"nbprovider.wire.{name}"))
