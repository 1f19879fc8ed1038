import tempfile
from pathlib import Path

import pytest
from astra.trees.record import record

from astra.trees.rules import Rules
from astra.trees.store import Store


@pytest.fixture
def store(home):
    with Store(home / "trees") as store:
        yield store


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def snap(store, work):
    return lambda **rules: record(store, "session", work, Rules(**rules)).tree


@pytest.fixture
def open_folder():
    """Unlike `tmp_path`, another user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
