"""A loopback model provider, as strict as the real ones. It shares no code with nbprovider."""

from tests.fakes.script import Call, Drop, Fail, Raw, Say
from tests.fakes.seen import Seen
from tests.fakes.server import FakeServer

__all__ = ["Call", "Drop", "Fail", "FakeServer", "Raw", "Say", "Seen"]
