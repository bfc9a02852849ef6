import contextlib

import pytest

from tests.fakes import Say
from tests.support.hosts import FrontEnd


@pytest.fixture
def server(connect):
    server = connect()
    server.default = lambda seen: Say(f"re {seen.prompt}")
    return server


@pytest.fixture
def sent(server):
    """The prompts of the last request."""
    return lambda request=-1: [text for role, text in server.requests[request].turns if role == "user"]


@pytest.fixture
def open_page(tmp_path):
    """A one-letter source stands for a `%%llm` cell with that prompt."""
    with contextlib.ExitStack() as stack:

        def open_page(sources=(), name="notebook", **options):
            sources = [f"%%llm\n{source}" if len(source) == 1 else source for source in sources]
            return stack.enter_context(FrontEnd(tmp_path / f"{name}.ipynb", sources, **options))

        yield open_page
