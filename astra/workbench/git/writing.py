"""The precautions for every write to the user's git directory."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from astra.base.untrusted.git import GitError
from astra.storage.trees import live
from astra.storage.trees.rules import parents_and_self


@contextmanager
def writing_to(folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Refuse to write at these paths if a link is on the way. Afterwards, root gives its new files to the owner."""
    places = [folder / part for name in names for part in parents_and_self(name)]
    if link := next(filter(os.path.islink, places), None):
        raise GitError(f"{link} is a link, and astra writes through none. Put what it leads to in its place.")
    began = time.time() - 1
    try:
        yield
    finally:
        if (owner := live.owner_of(folder.stat())) and owner != (os.geteuid(), os.getegid()):
            for path in (*places, *(inner for name in names for inner in (folder / name).rglob("*"))):
                with suppress(FileNotFoundError, NotADirectoryError):
                    status = path.lstat()
                    # A file with a second name may be a hard link to any file of root's.
                    if status.st_uid == 0 and status.st_ctime >= began and (status.st_nlink == 1 or path.is_dir()):
                        os.lchown(path, *owner)
