import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from astra.storage.trees.changes import net, reverse
from astra.storage.trees.rules import Filter
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.store import Store
from tests.storage.trees.folders import write
from tests.storage.trees.recording import apply, record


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
    return lambda **options: record(store, work, **options).tree


@pytest.fixture
def scanner(store, work):
    with closing(Scanner(store, "session", work, Filter())) as scanner:
        yield scanner


@pytest.fixture
def act(work, snap):
    """One action of the agent's, as a pair of trees. None deletes."""

    def act(files):
        before = snap()
        for path in [path for path, content in files.items() if content is None]:
            (shutil.rmtree if (work / path).is_dir() else os.unlink)(work / path)
        write(work, {path: content for path, content in files.items() if content is not None})
        return before, snap()

    return act


@pytest.fixture
def undo(store, work):
    """Take back pairs of trees, and say what became of each path."""
    return lambda *pairs: {step.path: step.action for step in apply(store, work, reverse(net(store, pairs)))}


@pytest.fixture
def open_folder():
    """Unlike `tmp_path`, another user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
