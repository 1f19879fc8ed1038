"""Random sequences of file operations, checked against the folder as it really was after each."""

import os
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from astra.storage.trees.changes import between, net, reverse
from astra.storage.trees.copies import materialise
from astra.storage.trees.patch import patch
from astra.storage.trees.rules import Filter, TreeLimits
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.store import Store
from astra.storage.trees.tar import read_tar, write_tar
from tests.storage.trees.folders import contents, git
from tests.storage.trees.recording import apply, look
from tests.workbench.workspace.edits import clear

pytestmark = pytest.mark.thorough

# macOS refuses names that are not UTF-8.
ODD = 'o "d\\d\n\té' + ("" if sys.platform == "darwin" else "\udcff")
paths = st.lists(st.sampled_from(["a", "a b", ODD]), min_size=1, max_size=3).map("/".join)
data = st.sampled_from([b"", b"one\n", b"two\n", b"one\r\ntwo", b"\0\xff"])
operations = st.one_of(
    st.tuples(st.just("write"), paths, data),
    # No link leads to itself: git apply cannot replace such a link with a folder.
    st.tuples(st.just("link"), paths, st.sampled_from(["..", "nowhere", "/nowhere", ODD + "!"])),
    st.tuples(st.just("chmod"), paths, st.sampled_from([0o700, 0o755, 0o1777])),
    st.tuples(st.just("move"), paths, paths),
    st.tuples(st.sampled_from(["mkdir", "remove"]), paths, st.none()),
)
steps = st.lists(st.lists(operations, min_size=1, max_size=4), min_size=2, max_size=6)


def perform(root, kind, path, argument):
    kinds = contents(root)
    if kind == "write":
        clear(root, path).write_bytes(argument)
    elif kind == "link":
        clear(root, path).symlink_to(argument)
    elif kind == "mkdir":
        clear(root, path).mkdir()
    elif kind == "remove":
        clear(root, path)
    elif kind == "chmod" and path in kinds and kinds[path][0] != "link":
        (root / path).chmod(argument)
    elif kind == "move" and path in kinds:
        os.rename(root / path, root.parent / "moving")
        os.rename(root.parent / "moving", clear(root, argument))


@contextmanager
def history(steps):
    with tempfile.TemporaryDirectory() as name, Store(Path(name, "store")) as store:
        (work := Path(name, "work")).mkdir()
        trees, states = [], []
        with closing(Scanner(store, "a", work, Filter())) as scanner:
            for step in steps:
                for operation in step:
                    perform(work, *operation)
                trees.append(look(scanner))
                states.append(contents(work))
        yield store, work, trees, states


@pytest.mark.slow
@settings(max_examples=60)
@given(steps, st.randoms())
def test_restoring_each_steps_tree_gives_that_steps_folder(steps, random):
    with history(steps) as (store, work, trees, states):
        for index in random.sample(range(len(trees)), len(trees)):
            now = Scanner.once(store, "a", work, Filter())
            assert not [step for step in apply(store, work, between(store, now, trees[index])) if step.clash]
            materialise(store, trees[index], work.parent / str(index))
            assert contents(work) == contents(work.parent / str(index)) == states[index]
            assert read_tar(store, "a", write_tar(store, trees[index]), TreeLimits()) == trees[index]


@settings(max_examples=60)
@given(steps, paths)
def test_undo_keeps_the_users_last_file_and_can_be_undone(steps, path):
    """The agent and the user take turns."""
    with history([[], *steps, [("write", path, b"mine\n")]]) as (store, work, trees, states):
        pairs = list(zip(trees[:-1:2], trees[1:-1:2], strict=False))
        apply(store, work, reverse(net(store, pairs)))
        assert contents(work)[path] == states[-1][path]
        before_undo = between(store, Scanner.once(store, "a", work, Filter()), trees[-1])
        apply(store, work, before_undo)
        assert contents(work) == states[-1]


def as_git_sees(state):
    return {
        path: (mode == "link" or mode & 0o100, content)
        for path, (mode, content) in state.items()
        if content is not None
    }


@settings(max_examples=40)
@given(steps)
def test_git_applies_the_patch(steps):
    with history(steps) as (store, work, trees, states):
        materialise(store, trees[0], copy := work.parent / "copy")
        # git knows no empty folders, and trips over them.
        for path, (_, content) in sorted(states[0].items(), reverse=True):
            if content is None:
                with suppress(OSError):
                    (copy / path).rmdir()
        if text := b"".join(patch(store, between(store, trees[0], trees[-1]))):
            git(copy, "apply", stdin=text)
        assert as_git_sees(contents(copy)) == as_git_sees(states[-1])
