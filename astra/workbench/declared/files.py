"""Reading a project's container files, and the files that they copy, from the user's folder."""

import base64
import glob
import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from astra.base.untrusted import paths
from astra.errors import UsageError
from astra.project.containers import values
from astra.storage.sessions.state import ServiceFile
from astra.storage.trees.rules import is_within, parents_and_self
from astra.workbench.workspace.interface import Workspace

_MAX_CONTEXT_BYTES, _MAX_CONTEXT_FILES = 128 << 20, 20_000
_MAX_SERVICE_BYTES, _MAX_SERVICE_FILES = 2 << 20, 500


class ProjectFiles:
    """It gives only what the sandbox is given too, so no hidden credential, and follows no link.

    Each file is read once, so what is used is what the user was asked about.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._trees, self._tree = workspace, workspace.timeline.trees, workspace.timeline.sides.work
        self._read: dict[str, bytes] = {}
        self._for_services: list[ServiceFile] = []

    def has(self, path: str) -> bool:
        return self._bytes(path, values.MAX_FILE + 1) is not None

    def text(self, path: str) -> str:
        if (data := self._bytes(path, values.MAX_FILE + 1)) is None:
            raise UsageError(f"{path} cannot be used: it is missing, a link, or an untracked file with a credential.")
        return values.decode(path, data)

    def context(self, folder: str, patterns: Sequence[str]) -> dict[str, tuple[bytes, bool]]:
        """Return the files that match, by their path in `folder`, each with whether it is executable."""
        found, room = {}, _MAX_CONTEXT_BYTES
        for name, is_executable in self._matches(folder, patterns) if patterns else ():
            if (data := self._bytes(posixpath.join(folder, name), room + 1)) is not None:
                found[name], room = (data, is_executable), room - len(data)
            if room < 0 or len(found) > _MAX_CONTEXT_FILES:
                raise UsageError("The Dockerfile copies more than 128 MB or 20,000 files. Build it, and use --image.")
        return found

    def for_service(self, source: str, target: str) -> list[ServiceFile]:
        """Return a copy of a file or a folder, or none of it if all the services' files would be too much to store."""
        found, room = [], _MAX_SERVICE_BYTES - sum(len(file.base64) * 3 // 4 for file in self._for_services)
        for path, is_executable in self._matches("", [glob.escape(source)]):
            if path.isprintable() and (data := self._bytes(path, _MAX_SERVICE_BYTES + 1)) is not None:
                place, text = target + path.removeprefix(source), base64.b64encode(data).decode()
                found.append(ServiceFile(path=place, base64=text, is_executable=is_executable))
                room -= len(data)
            if room < 0 or len(found) + len(self._for_services) > _MAX_SERVICE_FILES:
                return []
        self._for_services += found
        return found

    def digest(self) -> str:
        """Return a hash of all that has been read."""
        hashes = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in self._read.items())
        return hashlib.sha256(ascii(hashes).encode()).hexdigest()

    def _bytes(self, path: str, limit: int) -> bytes | None:
        if path not in self._read:
            is_given = not is_within(path, self._workspace.hidden) and self._trees.find(self._tree, path)
            if not is_given or (data := paths.read(self._workspace.folder, path, limit)) is None:
                return None
            self._read[path] = data
        return self._read[path]

    def _matches(self, folder: str, patterns: Sequence[str]) -> Iterator[tuple[str, bool]]:
        prefix = f"{folder}/".lstrip("/")
        for path, entry in self._trees.walk(self._tree):
            if path.startswith(prefix) and not entry.is_folder:
                parts = [".", *parents_and_self(name := path.removeprefix(prefix))]
                if any(fnmatchcase(part, pattern) for part in parts for pattern in patterns):
                    yield name, bool(entry.mode & 0o100)
