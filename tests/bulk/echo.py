"""A provider whose answer shows which row it was asked about."""

from tests.fakes import Say

PRICES = {"*": {"input": 1.0, "output": 4.0}}


def echo(seen):
    return Say(f"<{seen.prompt}>")


def echoing(connect, **block):
    server = connect(**{"validate": False} | block)
    server.default = echo
    return server


def prompts(server):
    return sorted(seen.prompt for seen in server.requests)
