import pytest

from tests.bulk.batch.support import EVERY_API, hurry
from tests.bulk.echo import echo


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    hurry(monkeypatch.setattr)


@pytest.fixture(params=EVERY_API)
def any_api(request, connect):
    """An Active provider of each batch API in turn, which must refuse nothing as invalid."""
    server = connect(**EVERY_API[request.param])
    server.default = echo
    yield server
    assert server.rejections == []


@pytest.fixture
def openai(connect):
    server = connect("openai", validate=False)
    server.default = echo
    return server
