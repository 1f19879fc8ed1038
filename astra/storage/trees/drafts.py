"""Replacing or removing a file that someone may be saving at that very moment.

The old file is not destroyed. It is moved to a spare name, where no editor will write, and is examined there. If it
turns out to hold a last-moment save, it is put back, even if that must wait until after a crash.
"""

import os
import secrets
import sys
import zlib
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from astra.base.untrusted import paths
from astra.storage.trees import live
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry


def spare_name(draft: str, name: str) -> str:
    """Return the temporary name to which the file `name` is moved while it is replaced or removed."""
    return f"{draft}-{zlib.crc32(os.fsencode(name)):08x}"


def files_of(changes: Iterable[Change]) -> set[Entry]:
    """Return the file versions that these changes name. Any other content at a spare name is someone's save."""
    return {entry for change in changes for entry in (change.before, change.after) if entry and not entry.is_folder}


def entry_at(folder: int, name: str) -> Entry | None:
    try:
        return live.identify(folder, name, os.lstat(name, dir_fd=folder))
    except FileNotFoundError:
        return None


def discard(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def copy_attributes(folder: int, name: str, draft: str) -> None:
    """Give a draft the extended attributes and the ACL of the file that it replaces, but none of its privileges."""
    if sys.platform == "linux":
        with suppress(OSError), paths.open_file(folder, name) as old, paths.open_file(folder, draft) as new:
            mode = os.fstat(new.fileno()).st_mode
            for attribute in set(os.listxattr(old.fileno())) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(new.fileno(), attribute, os.getxattr(old.fileno(), attribute))
            os.fchmod(new.fileno(), mode)  # Setting an ACL sets the mode too.


def put_back(folder: int, spare: str, name: str, stored: Container[Entry]) -> None:
    """Return a save from its spare name to `name`. If that holds another save, both files are kept."""
    if not (current := entry_at(folder, name)):
        os.rename(spare, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif current in stored:
        live.exchange(folder, spare, name)
    _clear_spare(folder, spare, name, stored)


def sweep(root: Path, found: Iterable[str], changes: Sequence[Change], draft: str) -> None:
    """Clean up the leftover drafts among the paths `found`.

    A resumed write cannot find those whose folder has been moved since the crash.
    """
    names = {spare_name(draft, name): name for name in (change.path.rpartition("/")[2] for change in changes)}
    for parent, _, name in (path.rpartition("/") for path in found):
        if name.startswith(draft):
            with suppress(OSError), paths.open_folder(root, parent) as folder, live.writable(folder):
                _clear_spare(folder, name, names[name], files_of(changes)) if name in names else discard(folder, name)


def _clear_spare(folder: int, spare: str, name: str, stored: Container[Entry]) -> None:
    """Remove the file at a spare name, unless it is a save.

    A save is renamed to `NAME.XXXXXXXX.orig`, a backup's name by which a credential file is still recognised.
    """
    if (found := entry_at(folder, spare)) and found not in stored:
        os.rename(spare, f"{name}.{secrets.token_hex(4)}.orig", src_dir_fd=folder, dst_dir_fd=folder)
    discard(folder, spare)
