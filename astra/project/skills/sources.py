"""The origins of skills, with the links that each may follow: the workspace, what lies above it, and the home."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Protocol

from astra.base.untrusted import paths
from astra.project import roles
from astra.project.skills.document import MAX_BYTES, BadDocumentError

MAX_ENTRIES = 2000
"""At most this many entries of one folder are looked at."""


class Source(Protocol):
    root: Path

    def may_enter(self, real: Path) -> bool:
        """Say whether a folder may be listed. Its path has no link in it."""

    def may_read(self, path: Path, real: Path) -> bool:
        """Say whether the file at `path` may be read, given that it is really at `real`."""

    def split(self, real: Path) -> tuple[Path, str]:
        """Split a path into a folder that is trusted and the rest, in which no link is followed."""


class Repository:
    """Links are followed only to Markdown files in the workspace that the sandbox can read too."""

    def __init__(self, root: Path, secrets: Container[str]) -> None:
        self.root, self._secrets = real_path(root), secrets

    def may_enter(self, real: Path) -> bool:
        if not real.is_relative_to(self.root):
            return False
        relative = str(real.relative_to(self.root))
        return not ("/.git/" in f"/{relative.lower()}/" or roles.is_private(relative) or relative in self._secrets)

    def may_read(self, path: Path, real: Path) -> bool:
        return real.suffix.lower() == ".md" and self.may_enter(real)

    def split(self, real: Path) -> tuple[Path, str]:
        return self.root, str(real.relative_to(self.root))


class Above(Repository):
    """The sandbox sees nothing above the workspace, so a link there is followed only into another place for skills."""

    def __init__(self, places: Sequence[Path]) -> None:
        super().__init__(places[-1].parent.parent, ())
        self._places = places

    def may_enter(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._places)) and super().may_enter(real)


class UserHome:
    """People link folders and single files from a dotfiles repository, which keeps their names.

    A link to a file of another name is refused, as one in a downloaded skill could lead to any secret.
    """

    def __init__(self) -> None:
        self.root = Path.home()

    def may_enter(self, real: Path) -> bool:
        return not real_path(self.root).is_relative_to(real)

    def may_read(self, path: Path, real: Path) -> bool:
        return real.name.lower() == path.name.lower() and self.may_enter(real.parent)

    def split(self, real: Path) -> tuple[Path, str]:
        return real.parent, real.name


def real_path(path: Path) -> Path:
    """Resolve links, without failing on a loop or on a very long chain."""
    with suppress(OSError, RecursionError):
        return Path(os.path.realpath(path))
    return path


def names_in(source: Source, folder: Path) -> list[str]:
    """List a folder's entries in order, without the hidden ones. A file, or a missing folder, has none."""
    if not source.may_enter(real := real_path(folder)):
        if os.path.islink(folder):
            raise BadDocumentError("it is a link to a place from which astra takes no skills.")
        return []
    with suppress(OSError), paths.open_folder(*source.split(real)) as opened, os.scandir(opened) as entries:
        return sorted(entry.name for entry in islice(entries, MAX_ENTRIES) if not entry.name.startswith("."))
    return []


def read(source: Source, path: Path) -> tuple[Path, bytes]:
    """Return where a file really is, and its content. A link that is swapped in after the check is not followed."""
    if not source.may_read(path, real := real_path(path)):
        raise BadDocumentError("it holds a credential, or is a link that astra does not follow.")
    if (data := paths.read(*source.split(real), MAX_BYTES + 1)) is None:
        raise BadDocumentError("it is not a regular file that you may read.")
    return real, data
