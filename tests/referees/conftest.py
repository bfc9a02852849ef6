from contextlib import ExitStack

import pytest

from tests.fakes import FakeServer


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(FakeServer(*arguments, **options))
