"""What differs between trees, and what a series of such differences adds up to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from astra.storage.trees import objects
from astra.storage.trees.merge import Clash, merge
from astra.storage.trees.objects import EMPTY, Entry, same
from astra.storage.trees.store import Store


class Change(NamedTuple):
    """The change to one path. When a folder is added or removed, it and each path in it have a change of their own."""

    path: str
    before: Entry | None
    after: Entry | None

    @property
    def is_folder(self) -> bool:
        return all(entry.is_folder for entry in (self.before, self.after) if entry)

    @property
    def size(self) -> int:
        """The bytes of the old and the new version together."""
        return sum(entry.size for entry in (self.before, self.after) if entry)

    @property
    def recorded(self) -> bool:
        """Whether both versions are in the store.

        If one was too large or unreadable, no changes are reported for the paths beneath it.
        """
        return all(entry.id for entry in (self.before, self.after) if entry)


def between(store: Store, before: str, after: str) -> list[Change]:
    """List the changes from one tree to another, sorted by path with each folder before its contents."""
    return _in_order(_compare_trees(store, "", before, after))


def outermost(store: Store, before: str, after: str, prefix: str = "") -> Iterator[Change]:
    """Yield changes as `between` does, except that an added or removed folder is one change with all its contents."""
    old, new = (store.entries(before), store.entries(after)) if before != after else ({}, {})
    for name in sorted(old | new):
        one, other = old.get(name), new.get(name)
        if one and other and one.is_folder and other.is_folder:
            yield from outermost(store, one.id, other.id, f"{prefix}{name}/")
        elif one != other:
            yield Change(prefix + name, one, other)


def reverse(changes: Sequence[Change]) -> list[Change]:
    """Return the changes that undo `changes`."""
    return _in_order(Change(path, after, before) for path, before, after in reversed(changes))


def net(store: Store, pairs: Iterable[tuple[str, str]]) -> list[Change]:
    """Add up the changes within (before, after) pairs of trees, leaving out those between one pair and the next.

    An edit made between pairs ends up on both sides of its file's change. Where it overlaps an earlier edit, the two
    cannot be told apart, and the path has one change up to that edit and another from it.
    """
    history: dict[str, list[Change]] = {}
    for before, after in _join_adjacent(pairs):
        for change in _compare_trees(store, "", before, after):
            _add_to_history(store, history, change)
    return _in_order(change for changes in history.values() for change in changes)


def _join_adjacent(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join each pair to the one before it, if it starts from the tree where that one ended."""
    joined: list[tuple[str, str]] = []
    for before, after in pairs:
        start = joined.pop()[0] if joined and joined[-1][1] == before else before
        joined.append((start, after))
    return joined


def _add_to_history(store: Store, history: dict[str, list[Change]], change: Change) -> None:
    """Fold a change into the last change of its path, or append it if the two cannot be merged."""
    path, before, after = change
    earlier = history.setdefault(path, [])
    if earlier and before and not before.id and earlier[-1].after == before:
        # The path was unrecorded for a while, so compare the versions from before and after that gap.
        for found in _compare(store, path, earlier.pop().before, after):
            _add_to_history(store, history, found)
        return
    if earlier:
        try:
            before = merge(store, earlier[-1].after, before, earlier[-1].before)
            earlier.pop()
        except Clash:
            pass
    if not same(before, after):
        earlier.append(Change(path, before, after))


def _in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: change.path.replace("/", "\0"))


def _compare_trees(store: Store, prefix: str, before: str, after: str) -> Iterator[Change]:
    if before == after:
        return
    (old_kind, old_data), (new_kind, new_data) = store.load(before), store.load(after)
    if old_kind == new_kind == objects.SHARDS:
        for shards in zip(objects.parse_ids(old_data), objects.parse_ids(new_data), strict=True):
            yield from _compare_trees(store, prefix, *shards)
        return
    old, new = store.entries(before), store.entries(after)
    for name in old | new:
        if old.get(name) != new.get(name):
            yield from _compare(store, prefix + name, old.get(name), new.get(name))


def _compare(store: Store, path: str, before: Entry | None, after: Entry | None) -> Iterator[Change]:
    change = Change(path, before, after)
    if not same(before, after):
        yield change
    if change.recorded:
        old, new = (entry.id if entry and entry.is_folder else EMPTY for entry in (before, after))
        yield from _compare_trees(store, path + "/", old, new)
