"""Three-way merges, of one path and of whole trees."""

import io
import stat
from contextlib import suppress

from astra.storage.trees import objects, sqlite
from astra.storage.trees.objects import EMPTY, Entry, Put, same
from astra.storage.trees.store import Store

MERGE_BYTES = 16 << 20


class Clash(Exception):
    """Both sides changed a path, and neither change can be kept without losing the other."""


def merge_trees(store: Store, owner: str, base: str, ours: str, theirs: str) -> tuple[str, dict[str, str]]:
    """Apply the changes from `base` to `theirs` to `ours`, and pin the result.

    Returns that tree, and the reason for each path that clashed. At such a path, and beneath it, `ours` is kept.
    """
    clashes: dict[str, str] = {}
    if ours == base or theirs in (base, ours):
        return (theirs if ours == base else ours), clashes
    with store.writing(owner) as batch:
        return batch.pin(_merge_folders(store, batch.put, "", (base, ours, theirs), clashes)), clashes


def _merge_folders(store: Store, put: Put, prefix: str, ids: tuple[str, ...], clashes: dict[str, str]) -> str:
    if ids[1] == ids[0] or ids[2] in ids[:2]:
        return ids[2] if ids[1] == ids[0] else ids[1]
    sides = base, ours, theirs = [store.entries(id) for id in ids]
    merged = dict(ours)
    for name in base.keys() | theirs.keys():
        if base.get(name) == theirs.get(name):
            continue
        entries = [side.get(name) for side in sides]
        try:
            _refuse_mixed_database(store, name, base, ours, theirs)
            if all(not entry or entry.is_folder for entry in entries[1:]) and any(entries[1:]):
                inner = tuple(entry.id if entry and entry.is_folder else EMPTY for entry in entries)
                entry = _merged_folder(_merge_folders(store, put, f"{prefix}{name}/", inner, clashes), *entries)
            elif any(entry and entry.is_folder for entry in entries) and entries[1] not in (entries[0], entries[2]):
                raise Clash("a folder and a file both want that name")
            else:
                entry = entries[2] if entries[1] == entries[0] else merge(store, *entries, put=put)
        except Clash as clash:
            clashes[prefix + name] = str(clash)
            continue
        if entry:
            merged[name] = entry
        else:
            merged.pop(name, None)
    return objects.put_folder(put, merged)


def _merged_folder(id: str, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    """Return the entry for a merged folder whose contents are `id`.

    A folder that one side deleted is kept if the other side has put something new in it.
    """
    if base and base.is_folder and not (ours and theirs) and id == EMPTY:
        return None
    chosen = theirs if not ours or (theirs and base and ours.mode == base.mode) else ours
    return chosen and chosen._replace(id=id)


def _refuse_mixed_database(store: Store, name: str, *sides: dict[str, Entry]) -> None:
    """Raise Clash if the merge could pair one side's SQLite database with the other side's journal."""
    names = sqlite.members(sqlite.database_of(name))
    versions = base, ours, theirs = [[side.get(member) for member in names] for side in sides]
    if any(entry for side in versions for entry in side[1:]) and ours not in (base, theirs):
        files = (side[0] for side in versions if side[0] and side[0].is_file and side[0].id)
        if any(next(store.chunks(file.id)).startswith(sqlite.MAGIC) for file in files):
            raise Clash("that database has been changed since")


def merge(
    store: Store, base: Entry | None, ours: Entry | None, theirs: Entry | None, *, put: Put | None = None
) -> Entry | None:
    """Apply the change from `base` to `theirs` to `ours`, for one path, or raise Clash.

    Without `put`, merged text is only held in memory.
    """
    if same(ours, theirs) or same(base, theirs):
        return ours
    if any(entry and not entry.id for entry in (base, ours, theirs)):
        raise Clash("it was too large or unreadable, so one of its versions is not recorded")
    if same(ours, base):
        return theirs
    if not ours:
        raise Clash("it has been deleted since")
    if theirs and ours.is_folder and theirs.is_folder:
        return ours
    if not base:
        raise Clash("something else is there now")
    if not theirs or len({stat.S_IFMT(entry.mode) for entry in (base, ours, theirs)}) > 1:
        raise Clash("it has been changed since")
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if theirs.id in (base.id, ours.id):
        return ours._replace(mode=mode)
    if ours.id == base.id:
        return theirs._replace(mode=mode)
    return _merge_files(store, put or store.hold, base, ours, theirs)


def with_markers(store: Store, put: Put, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    """Merge two text files that clash, with git's conflict markers around each clash.

    Returns None where markers cannot show the clash, as with a binary file or a deletion.
    """
    with suppress(Clash):
        if ours and theirs:
            return _merge_files(store, put, base or objects.EMPTY_FILE, ours, theirs, markers=True)
    return None


def _merge_files(store: Store, put: Put, base: Entry, ours: Entry, theirs: Entry, *, markers: bool = False) -> Entry:
    if not all(entry.is_file and entry.id and entry.size <= MERGE_BYTES for entry in (base, ours, theirs)):
        raise Clash("it has been changed since")
    merged = merge_text(*(store.read(entry.id) for entry in (base, ours, theirs)), markers=markers)
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    return Entry(mode, *objects.put_content(put, io.BytesIO(merged).read, len(merged)))


def merge_text(base: bytes, ours: bytes, theirs: bytes, *, markers: bool = False) -> bytes:
    """Merge by lines. Raises Clash for binary data, and without `markers`, also for edits that overlap."""
    from astra.base.untrusted.git import GitError
    from astra.storage.trees.scratch import scratch_git

    with scratch_git() as git:
        for name, text in ("yours", ours), ("base", base), ("agent", theirs):
            (git.work_tree / name).write_bytes(text)
        try:
            git("merge-file", "yours", "base", "agent", timeout=20)
        except GitError as error:
            # git fails both when it has written markers and when it cannot merge at all.
            if not markers or (git.work_tree / "yours").read_bytes() == ours:
                raise Clash("it has been changed since, and git could not merge the two edits") from error
        return (git.work_tree / "yours").read_bytes()
