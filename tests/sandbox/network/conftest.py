import socket
from contextlib import ExitStack

import pytest

from astra.sandbox.network import host_settings, route
from tests.sandbox.network.servers import serving


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that the proxy looked up. Those under .test are this machine, and no other exists."""
    seen = []

    def resolve(target):
        seen.append(target.host)
        if target.host in ("127.0.0.1", "localhost") or target.host.endswith(".test"):
            return ["127.0.0.1"]
        raise socket.gaierror("no such name")

    monkeypatch.setattr(route, "resolve", resolve)
    return seen


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(monkeypatch):
    monkeypatch.setattr(host_settings, "SYSTEM_CA_FOLDERS", ())
    monkeypatch.setattr(host_settings, "SYSTEM_PIP_CONFIG", "")


@pytest.fixture
def serve():
    with ExitStack() as held:
        yield lambda *handler, **options: held.enter_context(serving(*handler, **options))
