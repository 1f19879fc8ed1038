"""Git's pack files, as astra keeps them. A pack is named by its path without `.pack` or `.idx`."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from astra.base.untrusted.git import Git

TIMEOUT = 900
_IDS_START = 8 + 256 * 4


def packs_in(folder: Path) -> list[Path]:
    return sorted(index.with_suffix("") for index in folder.glob("*.idx") if index.with_suffix(".pack").exists())


def files_of(pack: Path) -> tuple[Path, Path]:
    """Return a pack's two files. The index is last, since git takes a pack that has one to be complete."""
    return Path(f"{pack}.pack"), Path(f"{pack}.idx")


def count_of(pack: Path) -> int:
    """Return the number of objects in a pack, or 0 if its index is not of version 2."""
    with open(f"{pack}.idx", "rb") as index:
        header = index.read(_IDS_START)
    return int.from_bytes(header[-4:]) if header.startswith(b"\xfftOc\0\0\0\2") else 0


def ids_of(pack: Path, digits: int) -> set[str]:
    """Return the ids of a pack's objects. `digits` is the length of an id in this repository."""
    with open(f"{pack}.idx", "rb") as index:
        index.seek(_IDS_START)
        table = index.read(count_of(pack) * digits // 2).hex()
    return {table[at : at + digits] for at in range(0, len(table), digits)}


def write_pack(git: Git, ids: Iterable[str], folder: Path) -> Path:
    """Pack these objects into `folder`. Existing deltas are reused, and no time is spent on finding new ones."""
    options = ("-q", "--window=0", "--compression=1", "--delta-base-offset")
    name = git("pack-objects", *options, str(folder / "pack"), stdin=lines(ids), timeout=TIMEOUT).decode().strip()
    (folder / f"pack-{name}.rev").unlink(missing_ok=True)
    return folder / f"pack-{name}"


def share(source: Path, target: Path) -> None:
    """Make `target` a hard link to a file of astra's that never changes, or else a copy of it."""
    if target.exists():
        return
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, draft := target.with_name("tmp_copy"))
        draft.replace(target)


def lines(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\n" for word in words))


def contents(git: Git, ids: Iterable[str]) -> dict[str, bytes]:
    """Read these objects, which must all exist, with one run of git."""
    ids = list(ids)
    answer, at, found = git("cat-file", "--batch=%(objectsize)", stdin=lines(ids), timeout=TIMEOUT), 0, {}
    for id in ids:
        start = answer.index(b"\n", at) + 1
        at = start + int(answer[at:start]) + 1
        found[id] = answer[start : at - 1]
    return found
