"""The temporary folders and sessions of an evaluation, which are removed as soon as they are no longer in use."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.files import locked, remove_tree
from astra.errors import StorageError
from astra.project.map.profile import Profile
from astra.sandbox.engine.client import Engine
from astra.storage.sessions.catalogue import InUseError
from astra.storage.trees.garbage import collect
from astra.workbench.home import Home
from astra.workbench.housekeeping import remove_session
from astra.workbench.workspace.data import WorkspaceData

_PREFIX, _LOCK = "astra-eval-", "astra-eval.lock"


@dataclass
class ScratchFolder:
    folder: Path
    sessions: set[str] = field(default_factory=set)

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"


@contextmanager
def scratch() -> Iterator[ScratchFolder]:
    """Make an empty workspace for the block. Afterwards, remove it and the sessions that were added to `sessions`."""
    try:
        temporary = ScratchFolder(Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve())
        temporary.workspace.mkdir()
    except OSError as error:
        raise StorageError(f"Cannot make a temporary folder: {error}. Free some space or set TMPDIR.") from error
    with locked(temporary.folder / _LOCK):
        try:
            yield temporary
        finally:
            _clear(temporary)


def remove_leftovers() -> None:
    """Remove what a killed evaluation left behind, and reclaim the disk space of all removed sessions."""
    with Home() as home:
        left = defaultdict(set)
        for header in home.sessions.headers(scratch=True):
            left[Path(header.workspace or "").parent].add(header.id)
        for folder, sessions in left.items():
            if folder.name.startswith(_PREFIX) and (folder / _LOCK).is_file():
                with suppress(BlockingIOError, InUseError), locked(folder / _LOCK, wait=False):
                    _clear(ScratchFolder(folder, sessions))
        collect(home.trees)
        home.sessions.database.shrink()


def _clear(temporary: ScratchFolder) -> None:
    try:
        with Home() as home, closing(Engine()) as engine:
            Profile(temporary.workspace, home.folder / "cache/profiles").file.unlink(missing_ok=True)
            for session in temporary.sessions:
                with home.sessions.claim(session):
                    remove_session(home, engine, session)
            remove_tree(WorkspaceData(home.folder, temporary.workspace).folder)
    finally:
        remove_tree(temporary.folder)
