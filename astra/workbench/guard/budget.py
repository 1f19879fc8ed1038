"""Choosing which untracked data stays out of the copy when there is too much of it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from astra.storage.trees.listings import Listings
from astra.storage.trees.stamps import unpack
from astra.workbench.guard.index import Index

BUDGET = 2 << 30
_LEAST_WEIGHT = 4 << 10
"""A small file takes a whole block. Counting that bounds the number of files too."""
_WORTH_NAMING = 1 << 20


class _Item(NamedTuple):
    weight: int
    path: str
    parts: list["_Item"]


class Budget:
    def __init__(self, listings: Listings, index: Index) -> None:
        self.omitted: set[str] = set()
        """The untracked files and folders that did not fit. What has been omitted stays so."""
        self._listings, self._index = listings, index
        self._weights: dict[str, int] = {}

    def update(self, changed: Iterable[str]) -> bool:
        """Weigh these folders again, and say whether more had to be omitted."""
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
        """A folder with no tracked file is one load. Any other is only as many loads as it holds."""
        listing = self._listings.folders.get(prefix)
        if not listing:
            return []
        parts = [load for name in listing.folders for load in self._items(f"{prefix}{name}/")]
        files = [_Item(weight, path, []) for path, weight in self._files(prefix)]
        if not prefix or self._index.has_folder(prefix):
            return parts + files
        large = [load for load in files if load.weight >= _WORTH_NAMING]
        return [_Item(sum(load.weight for load in parts + files), prefix[:-1], parts + large)]


def _pick_to_omit(loads: list[_Item], excess: int) -> Iterator[str]:
    """Few paths that together weigh `excess`: the heaviest first, and only a part of one where a part will do."""
    for load in sorted(loads, reverse=True):
        if excess <= 0:
            return
        if load.parts and max(load.parts).weight >= excess:
            yield from _pick_to_omit(load.parts, excess)
            return
        yield load.path
        excess -= load.weight
