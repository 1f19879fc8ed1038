"""Files that the user asked astra to write, such as a patch or a trajectory. They may lie in the workspace."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from astra.base.untrusted import paths
from astra.errors import UsageError

DRAFT = ".astra-draft"


class OutputFile:
    """A file that is replaced in one step. Creating this object checks that the file can be written.

    Inside the workspace no link on the way to it is followed, since the repository or the agent may have put one there.
    """

    def __init__(self, path: Path, workspace: Path) -> None:
        self.path = path = Path(os.path.abspath(path.expanduser()))
        top = next((folder for folder in reversed(path.parents) if folder.resolve().is_relative_to(workspace)), None)
        self.inside = (top.resolve() / path.relative_to(top)).relative_to(workspace).as_posix() if top else None
        """The file's path relative to the workspace, or None if it lies outside."""
        self.is_stream = not top and path.exists() and not (path.is_file() or path.is_dir())
        """Whether it is a device or a pipe, such as /dev/stdout, which can be written once and must not be replaced."""
        real = path.resolve()
        self._root, self._relative = (workspace, self.inside) if self.inside else (real.parent, real.name)
        if not self.is_stream:
            self._write([], keep=False)

    def write(self, pieces: Iterable[bytes]) -> None:
        self._write(pieces, keep=True)

    def _write(self, pieces: Iterable[bytes], *, keep: bool) -> None:
        try:
            if self.is_stream:
                with self.path.open("ab") as stream:
                    return stream.writelines(pieces)
            if self.path.is_dir() and not self.path.is_symlink():
                raise IsADirectoryError(0, "It is a folder")
            return self._replace(pieces, keep)
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}. Choose another place.") from error

    def _replace(self, pieces: Iterable[bytes], keep: bool) -> None:
        """Write a draft beside the file. With `keep` the draft replaces the file, and otherwise it was only a trial."""
        *parents, name = self._relative.split("/")
        self._root.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            folder = stack.enter_context(paths.open_folder(self._root))
            for parent in parents:
                with suppress(FileExistsError):
                    os.mkdir(parent, dir_fd=folder)
                folder = os.open(parent, paths.FOLDER, dir_fd=folder)
                stack.callback(os.close, folder)
            draft = f"{name}{DRAFT}"
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
                    file.writelines(pieces)
                if keep:
                    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    @property
    def paths_inside(self) -> list[str]:
        """The paths that must never be synced, so that astra's own output appears in no patch."""
        return [self.inside, self.inside + DRAFT] if self.inside else []
