"""The entry point of this package: what to tell the model about the repository, and when."""

import time
from collections.abc import Callable, Container, Iterable
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.config import home
from astra.events import Emit
from astra.project import roles
from astra.project.map import briefing, links
from astra.project.map.indexer import Indexer
from astra.project.map.instructions import Instructions
from astra.project.map.profile import PARSED, SCANNED
from astra.project.map.ranking import Query

# A briefing may take 1 s with no cached profile, and 150 ms with one. These leave time to write its text.
COLD_SECONDS, WARM_SECONDS = 0.85, 0.1
_RANKING_SECONDS = 0.03
_MAP_FILES, _FILES_WITH_TESTS, _LIKELY_FILES = 12, 3, 40


class RepoContext:
    """What the model is told about a workspace, which is indexed in the background from the moment this is made.

    No method raises an error because of what the workspace holds.
    """

    def __init__(
        self,
        workspace: Path,
        cache_folder: Path,
        emit: Emit = discard,
        secrets: Callable[[], Container[str]] = frozenset,
    ) -> None:
        """`secrets` returns the paths that the model must not be told about."""
        self._secrets = secrets
        self._workspace = workspace = workspace.resolve()
        own_folders = (home(), cache_folder.resolve())
        hidden = tuple(
            f"{folder.relative_to(workspace)}/" for folder in own_folders if folder.is_relative_to(workspace)
        )
        self.index = Indexer(workspace, cache_folder, hidden, emit)
        self._instructions = Instructions(workspace, hidden, emit, secrets)

    def briefing(self, task: str) -> str:
        """Describe the project, the files most relevant to `task`, and any root instructions that were not given yet.

        This does not wait for indexing to finish, but uses what is known at the deadline.
        """
        index = self.index
        deadline = time.monotonic() + (WARM_SECONDS if index.warm else COLD_SECONDS)
        instructions = self._instructions.at_root()
        query = Query(task)
        paths = [path for path in self._rank(query, deadline) if path not in self._secrets()]
        index.hurry(paths, PARSED)
        entries = index.profile.entries.copy()
        sources = [path for path in paths[:_FILES_WITH_TESTS] if roles.role(path) == "source"]
        tests = {path: links.tests_for([path], entries) for path in sources if time.monotonic() < deadline}
        index.wait(lambda: index.is_current() and index.asked_git, deadline)
        entries = index.profile.entries.copy()
        lines = [
            briefing.map_line(path, entries[path], query, tests.get(path, [])) for path in paths if path in entries
        ]
        return briefing.describe(index.profile.facts, index.git, self._workspace, lines) + instructions

    def refresh(self, changed: Iterable[str]) -> None:
        """Note files that were written, added or removed. They are read again in the background."""
        self.index.note_changes(changed)

    def instructions_for(self, command: str, changed: Iterable[str]) -> str:
        """Return the instruction files that have changed, and those of folders that an action is the first to touch."""
        return self._instructions.for_work(command, list(changed))

    def changed_instructions(self) -> str:
        """Read every instruction file again, as at the start of a further request, and return those that differ."""
        return self._instructions.at_root()

    def restore(self, texts: Iterable[str]) -> None:
        """Reset which instructions count as given, after a resume or a compaction.

        `texts` are the user messages that the model still sees. Instructions that are not in them will be given again.
        """
        self._instructions.restore(texts)

    def tests_for(self, changed: Iterable[str], wait: float = 0.3) -> list[str]:
        """Return the tests that are among `changed` or linked to it, closest first.

        This waits at most `wait` seconds for the index to catch up.
        """
        self.index.rest(0)
        self.index.wait(self.index.is_idle, time.monotonic() + wait)
        return links.tests_for(set(changed), self.index.profile.entries.copy())

    def close(self) -> None:
        """End the background work. What was read so far is already saved."""
        self.index.close()

    def _rank(self, query: Query, deadline: float) -> list[str]:
        """Rank what is known now. If more becomes known while there is time, rank again."""
        index = self.index
        index.wait(lambda: index.loaded and (index.profile.entries or index.listed), deadline - _RANKING_SECONDS)
        revision, entries = index.revision, index.profile.entries.copy()
        unread = [path for path, entry in entries.items() if not entry.words and entry.role == "source"]
        index.hurry(query.likely_paths(unread, _LIKELY_FILES), SCANNED)
        paths = query.rank(entries, _MAP_FILES, deadline)
        # With no cached profile, time must also be left to parse the best files.
        last_start = deadline - (_RANKING_SECONDS if index.warm else 0.2)
        if time.monotonic() < last_start:
            index.wait(index.is_scanned, last_start)
            if index.revision != revision:
                paths = query.rank(index.profile.entries.copy(), _MAP_FILES, deadline)
        return paths
