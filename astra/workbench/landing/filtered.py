"""Which of the agent's changes could put a filtered file, such as git-crypt's, into a commit in the plain."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from astra.base.untrusted.user_config import UserConfig, filtered_paths
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.git.lfs import is_plain_lfs
from astra.workbench.git.plain_copies import PlainTexts
from astra.workbench.landing.blobs import Blobs
from astra.workbench.landing.repository import Blob, stage


@dataclass(frozen=True)
class FilteredFiles:
    """`steps` has the agent's changes to each path, and `in_folder` finds a path's entry in the user's folder."""

    config: UserConfig
    store: Store
    blobs: Blobs
    steps: Mapping[str, Mapping[int, Change]]
    in_folder: Callable[[str], Entry | None]

    def sort_out(self, tree: str, head: Mapping[str, Blob]) -> dict[str, str]:
        """Tell `blobs` of the LFS files, and return the paths to leave out, with the reasons.

        `tree` is that of the user's HEAD, and `head` has its files.
        """
        git = self.blobs.with_attributes()
        present = filtered_paths(git, self.config, self.steps)
        self.blobs.lfs_paths |= present.keys() - self._without_lfs(present).keys()
        git("read-tree", tree)
        committed = self._without_lfs(filtered_paths(git, self.config, {*head, *self.steps}, cached=True))
        filters = self._without_lfs(present) | committed
        changed = filters.keys() & self.steps.keys()
        own = {path: f"it needs your {filters[path]} filter: `git add` it yourself" for path in changed}
        tracked = {path: name for path, name in committed.items() if path in head}
        return dict(self._copies(filters)) | dict(self._dropped_filters(tree, tracked)) | own

    def _copies(self, filters: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Yield the paths to which the agent has moved or copied a filtered file."""
        plain = PlainTexts((path, self._start_of(self._original(path))) for path in filters)
        for path in self.steps.keys() - filters.keys() if plain else ():
            old = self._start_of(self._original(path))
            for change in self.steps[path].values():
                if source := plain.source_of(self._start_of(change.after), old):
                    yield path, f"it holds the text of {source}, without your {filters[source]} filter"

    def _dropped_filters(self, tree: str, filters: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Yield the attribute files that take a filter off a file, whose next commit would then be in the plain."""
        changed = (path for path in self.steps if filters and path.rpartition("/")[2] == ".gitattributes")
        if not (attributes := {path: self.blobs.of(path, self.in_folder(path)) for path in changed}):
            return
        git = self.blobs.with_attributes()
        git("read-tree", tree)
        stage(git, attributes, tree)
        bare = sorted(filters.items() - filtered_paths(git, self.config, filters, cached=True).items())
        for file in attributes:
            if path := next((path for path, _ in bare if path.startswith(file.removesuffix(".gitattributes"))), ""):
                yield file, f"it takes your {filters[path]} filter off {path}"

    def _without_lfs(self, filters: Mapping[str, str]) -> dict[str, str]:
        return {path: name for path, name in filters.items() if not is_plain_lfs(self.config, name)}

    def _original(self, path: str) -> Entry | None:
        return next(iter(self.steps[path].values())).before if path in self.steps else self.in_folder(path)

    def _start_of(self, entry: Entry | None) -> bytes:
        return next(self.store.chunks(entry.id), b"") if entry and entry.is_file and entry.id else b""
