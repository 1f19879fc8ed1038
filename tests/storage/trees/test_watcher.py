"""A scanner that lives on must find what a new one would, whatever the kernel tells it or fails to."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pytest

from astra.cancel import Cancel
from tests.storage.trees.folders import write
from tests.storage.trees.recording import files, look

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")


@pytest.fixture
def seen(store, work, scanner):
    write(work, {"a/sub/file": "a", "b/sub/file": "b"})
    look(scanner)
    return lambda: files(store, look(scanner))


def test_only_the_folder_that_changed_is_listed_again(work, scanner, seen):
    write(work, {"a/sub/file": "edited"})
    assert scanner.listings.refresh(Cancel()) == scanner.listings.relisted == {"a/sub/"}


def test_a_renamed_folder_is_watched_under_its_new_name(work, seen):
    (work / "a").rename(work / "b/moved")
    assert seen() == {"b/moved/sub/file": "a", "b/sub/file": "b"}
    write(work, {"b/moved/sub/file": "edited"})
    assert seen() == {"b/moved/sub/file": "edited", "b/sub/file": "b"}


def test_two_folders_that_swap_names(work, seen):
    for old, new in ("a", "spare"), ("b", "a"), ("spare", "b"):
        (work / old).rename(work / new)
    assert seen() == {"a/sub/file": "b", "b/sub/file": "a"}
    write(work, {"a/sub/file": "edited"})
    assert seen() == {"a/sub/file": "edited", "b/sub/file": "a"}


def test_a_folder_that_is_made_again_is_watched_again(work, seen):
    shutil.rmtree(work / "a")
    write(work, {"a/sub/other": "new"})
    assert seen() == {"a/sub/other": "new", "b/sub/file": "b"}
    write(work, {"a/sub/other": "edited"})
    assert seen()["a/sub/other"] == "edited"


def test_a_folder_that_left_and_a_link_to_it_are_not_followed(work, seen, tmp_path):
    (work / "a").rename(tmp_path / "outside")
    (work / "a").symlink_to(tmp_path / "outside")
    write(tmp_path, {"outside/sub/file": "edited"})
    assert seen() == {"a": str(tmp_path / "outside"), "b/sub/file": "b"}


def test_events_that_overflow_the_queue_are_made_up_for(work, seen):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for number in range(room + 1):  # The kernel folds an event into the last one if they are alike.
        os.utime(work / ("a/sub/file" if number % 2 else "a/sub"))
    write(work, {"b/sub/file": "unannounced", "b/new/file": "new"})
    assert seen() == {"a/sub/file": "a", "b/sub/file": "unannounced", "b/new/file": "new"}
    write(work, {"b/new/file": "edited"})
    assert seen()["b/new/file"] == "edited"


def test_running_out_of_watches_leads_to_full_looks(work, seen, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    for text in "new", "edited", "edited again":
        write(work, {"unwatched/file": text})
        assert seen()["unwatched/file"] == text


def test_a_write_through_a_hard_link_is_found_by_a_doubt_or_a_full_look(store, work, scanner, seen, tmp_path):
    for name in "ab":
        os.link(work / name / "sub/file", tmp_path / name)
    write(tmp_path, {"a": "unannounced", "b": "unannounced"})
    scanner.listings.mark_stale("a/sub/file")
    assert seen()["a/sub/file"] == "unannounced"
    scanner.refresh(Cancel(), everything=True)
    assert seen()["b/sub/file"] == "unannounced"
