import pytest

from astra.frontends.tui.dialogs import CardDialog
from tests.driver import Astra


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(CardDialog, "PAUSE", 0)
    monkeypatch.setattr(CardDialog, "PAUSE_WHILE_DRAFTING", 0)


@pytest.fixture
def astra(astra, image):
    """On BusyBox, a conversation's relay runs on the default image, so that must be built first."""
    return astra


@pytest.fixture
def user(home, folder, fake_containers):
    """Like `astra`, but a chat that is opened for it gets the fake container."""
    return Astra(None, home, folder, "fake")
