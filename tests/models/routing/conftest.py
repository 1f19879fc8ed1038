import pytest

from tests.models.support import World


@pytest.fixture(autouse=True)
def world(home, monkeypatch):
    with World(monkeypatch) as world:
        yield world
