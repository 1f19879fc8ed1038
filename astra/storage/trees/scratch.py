"""An empty repository, in which the host's git diffs and merges bytes that astra hands it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astra.base.untrusted.git import Git
from astra.errors import StorageError

_CONFIG = "[core]\n\tprotectNTFS = false\n\tprotectHFS = false\n[pack]\n\tcompression = 0\n"


@contextmanager
def scratch_git() -> Iterator[Git]:
    try:
        with tempfile.TemporaryDirectory(prefix="astra-git-") as name:
            folder = Path(name)
            (folder / "objects").mkdir()
            (folder / "refs").mkdir()
            (folder / "HEAD").write_text("ref: refs/heads/unborn\n")
            (folder / "config").write_text(_CONFIG)
            yield Git(folder, folder)
    except OSError as error:
        raise StorageError(f"Cannot write temporary files: {error}. Free some space or set TMPDIR.") from error
