"""Runs tests through a user's httpx client: some files always, and every test with `--httpx`."""

import os
import ssl

import pytest

from nbprovider.runtime import bridge, http_clients

# Every provider's requests, model lists and sign-ins, and what follows each kind of failure.
ALWAYS_THROUGH_BOTH = ("test_catalog.py", "test_chatgpt.py", "test_gateways.py", "test_routing.py")


def pytest_addoption(parser):
    parser.addoption("--httpx", action="store_true", help="send requests through a user's httpx.AsyncClient")


def pytest_configure(config):
    config.addinivalue_line("markers", "own_transport: about one transport, so --httpx leaves it alone")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    if test.get_closest_marker("own_transport"):
        return
    if metafunc.config.getoption("httpx"):
        metafunc.parametrize("transport", ["httpx"], indirect=True)
    elif test.path.name in ALWAYS_THROUGH_BOTH:
        metafunc.parametrize("transport", ["aiohttp", "httpx"], indirect=True)


@pytest.fixture(autouse=True)
def transport(request):
    name, client = getattr(request, "param", "aiohttp"), None
    if name == "httpx":
        import httpx

        # Trusting nobody saves reading the system's authorities for each test.
        client = httpx.AsyncClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False)
        http_clients.set_client(http_clients.EVERY_PROVIDER, client)
        # Kernels and scripts that the test starts go the usual way.
        del os.environ["NBPROVIDER_HTTP_CLIENTS"]
    yield name
    for provider in list(http_clients._clients):
        http_clients.set_client(provider, None)
    if client:
        bridge.run(client.aclose)
