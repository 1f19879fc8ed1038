"""Building a tree from the members of an untrusted tar."""

import os
import stat
import tarfile
from dataclasses import dataclass, field

from astra.errors import UsageError
from astra.storage.trees import objects
from astra.storage.trees.objects import Entry, Put
from astra.storage.trees.rules import MAX_DEPTH, TOO_DEEP, TreeLimits

_MAX_NAME_LENGTH = 255
_MAX_TARGET_BYTES = 4095


class BadArchiveError(UsageError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"The archive is refused: {fault}. Make it again, or ask for a new copy.")


@dataclass(slots=True)
class _Folder:
    mode: int | None = None
    """None while the folder is only implied by the paths in it."""
    children: dict[str, "Entry | _Folder"] = field(default_factory=dict)


def _refuse(member: tarfile.TarInfo, fault: str) -> BadArchiveError:
    return BadArchiveError(f"{member.name[:200]!r} {fault}")


def _mode(kind: int, member: tarfile.TarInfo) -> int:
    return objects.kept_mode(kind | member.mode & 0o7777)


class TreeBuilder:
    """Collects a tar's members into a tree.

    A member that no tree can hold, or that is over a size limit, raises BadArchiveError. With `lenient` it is left out
    instead, as in a scan of a folder.
    """

    def __init__(self, put: Put, under: str, limits: TreeLimits, *, lenient: bool) -> None:
        self._put, self._limits, self._is_lenient = put, limits, lenient
        self._top = under.split("/") if under else []
        self._root = _Folder()
        self._bytes = self._paths = 0

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        names = self._split_path(member, member.name)
        if self._is_lenient and (member.isdev() or len(names) > MAX_DEPTH + 1):
            return
        if member.isdir() and len(names) <= MAX_DEPTH:
            folder = self._folder(member, names)
            if folder.mode is not None:
                raise _refuse(member, "is there twice")
            folder.mode = _mode(stat.S_IFDIR, member)
            return
        siblings = self._folder(member, names[:-1]).children
        if not names or names[-1] in siblings:
            raise _refuse(member, "is there twice")
        self._count(member)
        if entry := self._entry(archive, member):
            siblings[names[-1]] = entry

    def finish(self) -> str:
        return self._put_folder(self._root)

    def _put_folder(self, folder: _Folder) -> str:
        entries = {}
        for name, child in folder.children.items():
            if isinstance(child, _Folder):
                child = Entry(child.mode or objects.FOLDER_MODE, 0, self._put_folder(child))
            entries[name] = child
        return objects.put_folder(self._put, entries)

    def _split_path(self, member: tarfile.TarInfo, path: str) -> list[str]:
        # Encoding and decoding makes two spellings of the same bytes equal, so that they count as duplicates.
        names = [name for name in os.fsdecode(os.fsencode(path)).split("/") if name not in ("", ".")]
        if path.startswith("/") or ".." in names or names[: len(self._top)] != self._top:
            raise _refuse(member, "leads outside its folder")
        if "\0" in path or any(len(name) > _MAX_NAME_LENGTH for name in names):
            raise _refuse(member, "is not a possible file name")
        return names[len(self._top) :]

    def _folder(self, member: tarfile.TarInfo, names: list[str]) -> _Folder:
        if len(names) > MAX_DEPTH:
            raise _refuse(member, f"is {TOO_DEEP}")
        folder = self._root
        for name in names:
            if name not in folder.children:
                self._count(member)
                folder.children[name] = _Folder()
            child = folder.children[name]
            if not isinstance(child, _Folder):
                raise _refuse(member, "uses a link or a file as a folder")
            folder = child
        return folder

    def _count(self, member: tarfile.TarInfo) -> None:
        self._paths += 1
        if self._paths > self._limits.paths:
            raise _refuse(member, f"is {self._limits.over_total}")

    def _entry(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> Entry | None:
        if member.isdir():
            return self._skip(member, TOO_DEEP)
        if member.issym():
            target = os.fsencode(member.linkname)
            if not 0 < len(target) <= _MAX_TARGET_BYTES or b"\0" in target:
                raise _refuse(member, "is not a possible link")
            return Entry(objects.LINK_MODE, len(target), self._put(objects.BYTES, target))
        if not (member.isreg() or member.islnk()):
            raise _refuse(member, "is a device, a pipe or some other special file")
        entry = self._hard_link_target(member) if member.islnk() else Entry(_mode(stat.S_IFREG, member), member.size)
        if member.islnk() and not entry.id:
            return self._skip(member, "a hard link to no recorded file")
        over = self._bytes + entry.size > self._limits.total_bytes
        if reason := self._limits.objection(entry.size) or (self._limits.over_total if over else ""):
            return self._skip(member, reason)
        self._bytes += entry.size
        if not entry.id and (file := archive.extractfile(member)):
            entry = Entry(entry.mode, *objects.put_content(self._put, file.read, entry.size))
        return entry

    def _hard_link_target(self, member: tarfile.TarInfo) -> Entry:
        """Return the entry of the earlier member that a hard link names, or an entry with no id if there is none."""
        found: Entry | _Folder | None = self._root
        for name in self._split_path(member, member.linkname):
            found = found.children.get(name) if isinstance(found, _Folder) else None
        return found if isinstance(found, Entry) else Entry(_mode(stat.S_IFREG, member))

    def _skip(self, member: tarfile.TarInfo, reason: str) -> Entry | None:
        if not self._is_lenient:
            raise _refuse(member, f"is {reason}")
        return None
