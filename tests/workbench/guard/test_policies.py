"""The rules on what is held back, what is private and what is too much, on generated folders."""

import itertools
import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from astra.cancel import Cancel
from astra.storage.trees.changes import between
from astra.storage.trees.copies import with_changes, with_entries
from astra.storage.trees.listings import Listings
from astra.storage.trees.objects import EMPTY, EMPTY_FILE
from astra.storage.trees.rules import Filter, is_within, parents_and_self
from astra.workbench.guard import budget, caches
from astra.workbench.guard.auto_run import held_paths
from astra.workbench.guard.links import destinations
from astra.workbench.home import Home

pytestmark = pytest.mark.thorough

QUICK = settings(max_examples=60)
PLAIN = ["a", "b", "src"]
AUTO_RUN = [".vscode", ".VSCode", ".envrc", ".husky.", ".i\u200cdea"]


def paths_of(names, depth=3):
    return st.lists(st.sampled_from(names), min_size=1, max_size=depth).map("/".join)


def files_of(names):
    """Sets of paths of which none lies beneath another."""
    return st.sets(paths_of(names), max_size=8).map(
        lambda paths: {path for path in paths if paths.isdisjoint(parents_and_self(path)[:-1])}
    )


@contextmanager
def listed(sizes=(), links=()):
    with tempfile.TemporaryDirectory() as name, closing(Listings(Path(name).resolve(), Filter())) as listings:
        for path, size in dict(sizes).items():
            (listings.root / path).parent.mkdir(parents=True, exist_ok=True)
            with (listings.root / path).open("wb") as file:
                file.truncate(size)
        for path, target in dict(links).items():
            (listings.root / path).symlink_to(target)
        listings.refresh(Cancel())
        yield listings


@pytest.fixture
def store():
    with Home() as home:
        yield home.trees


def tree_of(store, files):
    return with_entries(store, "test", EMPTY, dict.fromkeys(files, EMPTY_FILE))


def test_what_comes_out_neither_adds_nor_removes_an_auto_run_file(store):
    def guarded(paths):
        return {path for path in paths if set(path.split("/")) & set(AUTO_RUN)}

    @QUICK
    @given(files_of(PLAIN + AUTO_RUN), files_of(PLAIN + AUTO_RUN))
    def check(old, new):
        base, work = tree_of(store, old), tree_of(store, new)
        changes = between(store, base, work)
        with listed() as listings:
            held = held_paths(store, work, changes, listings, [])
        result = with_changes(store, "test", base, [change for change in changes if change.path not in held])
        files = {path for path, entry in store.walk(result) if not entry.is_folder}
        assert guarded(files) == guarded(old)
        in_the_way = {part for path in guarded(old) for part in parents_and_self(path)}
        assert {path for path in new - guarded(new) if path not in in_the_way} <= files

    check()


def test_no_folder_is_completed_to_a_repository(store):
    parts = ["HEAD", "objects/x", "refs/x"]

    @QUICK
    @given(st.sampled_from(["", "a/", "a/b/"]), st.sets(st.sampled_from(parts), min_size=1), st.booleans())
    def check(prefix, agents, has_the_rest):
        users = [prefix + part for part in parts if part not in agents and has_the_rest]
        work = tree_of(store, [prefix + part for part in agents])
        with listed(dict.fromkeys(users, 0)) as listings:
            held = held_paths(store, work, between(store, EMPTY, work), listings, [])
        is_complete = len(users) + len(agents) == len(parts)
        assert all((prefix + part in held) == is_complete for part in agents)

    check()


def test_the_end_of_a_chain_of_links_from_a_protected_name_is_held(store):
    @QUICK
    @given(st.sampled_from(AUTO_RUN), st.integers(0, 4), paths_of(PLAIN))
    def check(name, hops, end):
        chain = [name, *(f"link{number}" for number in range(hops)), end]
        work = tree_of(store, [f"{end}/f", "free"])
        with listed(links=itertools.pairwise(chain)) as listings:
            held = held_paths(store, work, between(store, EMPTY, work), listings, [])
        assert (f"{end}/f" in held, "free" in held) == (True, False)

    check()


@QUICK
@given(
    st.dictionaries(st.sampled_from(["x", "y", "a/x", "a/b/y"]), paths_of(["x", "y", "a", "b", "..", "."]), min_size=1)
)
def test_destinations_stay_inside_and_include_the_file_that_the_system_opens(links):
    with listed({"a/b/b": 0, "b": 0}, links) as listings:
        root = listings.root
        for link in links:
            found = destinations(root, link)
            assert all(path == os.path.normpath(path) and path.split("/")[0] not in ("", ".", "..") for path in found)
            if (root / link).exists() and root in (end := (root / link).resolve()).parents:
                assert end.relative_to(root).as_posix() in found


@given(
    st.sampled_from(["target", "build", "vendor", "deps", "_build", "dist", "env", "venv", "out", "cache"]),
    st.sets(st.sampled_from(["README.md", "package.json", "setup.py", "Makefile", "go.mod", "target"])),
)
def test_a_bare_name_is_no_evidence(name, others):
    assert (caches.kind_by_name(name, others), caches.kind_by_content(others)) == (None, None)


@given(st.sampled_from([("node_modules", ""), ("__pycache__", ""), ("target", "Cargo.toml")]), st.data())
def test_evidence_counts_in_any_letter_case(known, data):
    name, manifest = known
    spelling = "".join(data.draw(st.sampled_from([letter, letter.upper()])) for letter in name)
    assert caches.kind_by_name(spelling, {manifest}) == caches.kind_by_name(name, {manifest}) is not None


class Tracked:
    """An index of these paths."""

    def __init__(self, paths):
        self._paths = paths

    def files_in(self, prefix):
        return {path.removeprefix(prefix) for path in self._paths if path.startswith(prefix)}

    def has_folder(self, prefix):
        return bool(self.files_in(prefix))


@QUICK
@given(files_of(PLAIN), st.integers(0, 12).map(lambda megabytes: megabytes << 20), st.data())
def test_the_budget_sheds_enough_and_nothing_tracked(files, limit, data):
    sizes = {path: data.draw(st.sampled_from([4 << 10, 1 << 20, 5 << 20])) for path in sorted(files)}
    tracked = {path for path in sorted(files) if data.draw(st.booleans())}
    with listed(sizes) as listings, patch.object(budget, "BUDGET", limit):
        scales = budget.Budget(listings, Tracked(tracked))
        assert scales.update(listings.folders) == (sum(sizes[path] for path in files - tracked) > limit)
        assert not any(is_within(path, scales.omitted) for path in tracked)
        assert sum(sizes[path] for path in files - tracked if not is_within(path, scales.omitted)) <= limit
        assert not scales.update(listings.folders)
