from itertools import pairwise

import pytest

from astra.storage.trees import patch as patching
from astra.storage.trees.changes import between, net
from astra.storage.trees.copies import materialise
from astra.storage.trees.patch import line_counts, patch, patch_each
from tests.storage.trees.folders import contents, git, lines, write


def test_line_counts_leave_out_git_folders_and_ignore_attributes(store, work, snap):
    write(work, {"a\tb": lines(5), "gone": lines(2), ".gitattributes": "* binary\n"})
    before = snap()
    (work / "gone").unlink()
    write(work, {"a\tb": lines(7, _1="x"), "image": b"\0\1", "sub/.git/HEAD": "x", "other/.git": "gitdir: x"})
    changes = between(store, before, snap())
    assert line_counts(store, changes) == [("a\tb", 3, 1, False), ("gone", 0, 2, False), ("image", 0, 0, True)]
    assert b".git" not in b"".join(patch(store, changes))


def test_the_patch_holds_only_the_agents_lines(store, work, snap):
    trees = []
    for edits in {}, {"_0": "A"}, {"_0": "A", "_9": "U"}, {"_0": "A", "_9": "V"}:
        write(work, {"a": lines(20, **edits)})
        trees.append(snap())
    write(work, {"a": lines(20, _0="user", _9="V")})
    trees.append(snap())
    write(work, {"a": lines(20, _0="user", _9="V", _19="B")})
    changes = net(store, [(trees[0], trees[1]), (trees[2], trees[3]), (trees[4], snap())])
    added = [line for line in b"".join(patch(store, changes)).split() if line[:1] == b"+" and line[1:].isalpha()]
    assert added == [b"+A", b"+V", b"+B"]
    assert line_counts(store, changes) == [("a", 3, 3, False)]


def test_a_patch_made_in_batches_applies(store, work, snap, tmp_path, monkeypatch):
    monkeypatch.setattr(patching, "_BATCH_BYTES", 1)
    write(work, {"a": "one\r\ntwo", "b": b"\0" * 100})
    before = snap()
    write(work, {"a": "one\r\nthree\r\n", "b": b"\0\1" * 100, "c": ""})
    pieces = list(patch(store, between(store, before, snap())))
    assert len(pieces) == 3
    materialise(store, before, tmp_path / "copy")
    git(tmp_path / "copy", "apply", stdin=b"".join(pieces))
    assert contents(tmp_path / "copy") == contents(work)


@pytest.mark.parametrize("room", [1, 1 << 20])
def test_many_patches_at_once_are_those_made_one_by_one(store, work, snap, monkeypatch, room):
    monkeypatch.setattr("astra.storage.trees.patch._BATCH_BYTES", room)
    trees = [snap()]
    for files in ({"a": "1\n", "b/c": "no end"}, {}, {"a": "2\n", "d": b"\0"}, {"a": "1\n", "b/c": ""}):
        write(work, files)
        trees.append(snap())
    groups = [between(store, *pair) for pair in pairwise(trees)]
    patches = patch_each(store, groups)
    assert patches == [b"".join(patch(store, group)) for group in groups]
    assert [text.count(b"diff --git") for text in patches] == [2, 0, 2, 2]
