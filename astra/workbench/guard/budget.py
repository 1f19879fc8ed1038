"""Choosing which untracked data stays out of the copy when there is too much of it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from astra.storage.trees.listings import Listings
from astra.storage.trees.stamps import unpack
from astra.workbench.guard.index import Index

BUDGET = 2 << 30
"""The most bytes of untracked data that are copied into the sandbox."""
_LEAST_WEIGHT = 4 << 10
"""A small file takes a whole block. Counting that bounds the number of files too."""
_WORTH_NAMING = 1 << 20
"""A file of at least this size may be omitted by itself from an untracked folder."""


class _Item(NamedTuple):
    """A file or an untracked folder that could be omitted.

    `parts` are the items in it that could be omitted instead.
    """

    weight: int
    path: str
    parts: list["_Item"]


class Budget:
    def __init__(self, listings: Listings, index: Index) -> None:
        self.omitted: set[str] = set()
        """The untracked files and folders that did not fit. A path stays omitted even if room comes free."""
        self._listings, self._index = listings, index
        self._weights: dict[str, int] = {}

    def update(self, changed: Iterable[str]) -> bool:
        """Measure the folders with these prefixes again, and return whether more data had to be omitted."""
        self._weigh(changed)
        excess = sum(self._weights.values()) - BUDGET
        if excess <= 0:
            return False
        self.omitted.update(_pick_to_omit(self._items(""), excess))
        self._weigh(list(self._weights))
        return True

    def _weigh(self, prefixes: Iterable[str]) -> None:
        for prefix in prefixes:
            self._weights[prefix] = sum(weight for _, weight in self._files(prefix))

    def _files(self, prefix: str) -> Iterator[tuple[str, int]]:
        listing = self._listings.folders.get(prefix)
        is_omitted = any(prefix.startswith(f"{path}/") for path in self.omitted)
        if listing and not is_omitted and prefix not in self._listings.skipped:
            for name in listing.stamps.keys() - self._index.files_in(prefix):
                if prefix + name not in self.omitted:
                    yield prefix + name, max(unpack(listing.stamps[name]).size, _LEAST_WEIGHT)

    def _items(self, prefix: str) -> list[_Item]:
        """Return the items under `prefix`. A folder with no tracked file is one item, and any other is split up."""
        listing = self._listings.folders.get(prefix)
        if not listing:
            return []
        parts = [item for name in listing.folders for item in self._items(f"{prefix}{name}/")]
        files = [_Item(weight, path, []) for path, weight in self._files(prefix)]
        if not prefix or self._index.has_folder(prefix):
            return parts + files
        large = [item for item in files if item.weight >= _WORTH_NAMING]
        return [_Item(sum(item.weight for item in parts + files), prefix[:-1], parts + large)]


def _pick_to_omit(items: list[_Item], excess: int) -> Iterator[str]:
    """Yield few paths that together weigh `excess`: the heaviest first, and only a part of one if that is enough."""
    for item in sorted(items, reverse=True):
        if excess <= 0:
            return
        if item.parts and max(item.parts).weight >= excess:
            yield from _pick_to_omit(item.parts, excess)
            return
        yield item.path
        excess -= item.weight
