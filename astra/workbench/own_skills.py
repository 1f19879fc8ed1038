"""Giving the sandbox a read-only copy of the skills outside the workspace, with no credential and no link in it."""

import io
import os
import shutil
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from astra.base.mounts import OWN_SKILLS
from astra.base.text import listed
from astra.base.untrusted import paths
from astra.events import Emit, Notice
from astra.project.skills.library import Skill, find_skills
from astra.project.skills.sources import real_path
from astra.sandbox.mounts import Mount
from astra.workbench.guard.credentials import holds_credential, is_credential_path

MAX_SKILL_BYTES, MAX_TOTAL_BYTES, MAX_ENTRIES = 20 << 20, 100 << 20, 2000
_SKIPPED = frozenset({".git", ".hg", ".venv", "node_modules", "__pycache__", ".DS_Store"})


class _File(NamedTuple):
    path: str
    data: bytes
    mode: int


class OwnSkills:
    """`names` are the skills to give, and `folder` is where the copy stays while the sandbox runs."""

    def __init__(self, names: Collection[str], folder: Path, emit: Emit, workspace: Path | None = None) -> None:
        self._names, self._folder, self._emit, self._workspace = names, folder, emit, workspace
        self._is_due = False

    def prepare_mount(self, *, carried: bool) -> Mount:
        """If `carried`, the engine cannot see the host. Otherwise the folder is empty until `fill`."""
        if carried:
            return Mount(OWN_SKILLS, read_only=True, carried=self._tar)
        self.remove()
        self._make_folder("")
        self._is_due = True
        return Mount(OWN_SKILLS, self._folder, read_only=True)

    def fill(self) -> None:
        """Call this once the container has started, so that the model's first request need not wait for it."""
        was_due, self._is_due = self._is_due, False
        for file in self._files() if was_due else ():
            self._make_folder(os.path.dirname(file.path))
            (self._folder / file.path).write_bytes(file.data)
            (self._folder / file.path).chmod(file.mode)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _make_folder(self, relative: str) -> None:
        """The sandbox's user may be another, who must be able to read it whatever the umask."""
        (self._folder / relative).mkdir(parents=True, exist_ok=True)
        for folder in (Path(relative), *Path(relative).parents):
            (self._folder / folder).chmod(0o755)

    def _tar(self) -> Iterator[bytes]:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for file in self._files():
                member = tarfile.TarInfo(file.path)
                member.size, member.mode = len(file.data), file.mode
                tar.addfile(member, io.BytesIO(file.data))
        yield buffer.getvalue()

    def _files(self) -> Iterator[_File]:
        room = MAX_TOTAL_BYTES
        for skill in find_skills(None, above=self._workspace).skills.values():
            if skill.sandbox_path and skill.name in self._names:
                files, left_out = _pack(skill, min(room, MAX_SKILL_BYTES))
                room -= sum(len(file.data) for file in files)
                if left_out:
                    text = f"The sandbox gets the skill {skill.file.parent} without {listed(left_out)}."
                    self._emit(Notice(text, "warning"))
                yield from files


def _pack(skill: Skill, room: int) -> tuple[list[_File], list[str]]:
    """Return a skill's files, and the names of those that were left out, with reasons."""
    # A tool such as stow links each file by itself, into the folder where SKILL.md really is.
    folder, origin = real_path(skill.file.parent), real_path(skill.file).parent
    entries = list(islice(_walk(folder, (folder, origin)), MAX_ENTRIES + 1))
    left_out = [f"its files past the first {MAX_ENTRIES:,}"] if len(entries) > MAX_ENTRIES else []
    files = []
    for name, place in ({skill.file.name: (origin, real_path(skill.file).name)} | dict(entries[:MAX_ENTRIES])).items():
        if place is None:
            left_out.append(f"{name} (a link that leads out of it)")
        elif os.path.isdir(Path(*place)):
            continue
        elif (data := paths.read(*place, room + 1)) is None or len(data) > room:
            left_out.append(f"{name} ({'unreadable' if data is None else 'too large'})")
        elif is_credential_path(name) or is_credential_path(place[1]) or holds_credential(data):
            left_out.append(f"{name} (a credential)")
        else:
            files.append(_File(f"{skill.name}/{name}", data, 0o755 if os.access(Path(*place), os.X_OK) else 0o644))
            room -= len(data)
    return files, left_out


def _walk(top: Path, roots: tuple[Path, ...]) -> Iterator[tuple[str, tuple[Path, str] | None]]:
    """Yield each entry's name in the skill, shallow ones first, with the root that really has it and its path there.

    An entry that leads out of the roots has None instead.
    """
    waiting = [("", top)]
    for prefix, folder in waiting:
        names: list[str] = []
        with suppress(OSError), os.scandir(folder) as found:
            names = sorted(entry.name for entry in islice(found, MAX_ENTRIES + 1) if entry.name not in _SKIPPED)
        for name in names:
            real = real_path(folder / name)
            root = next((root for root in roots if real.is_relative_to(root)), None)
            if root is None or not _SKIPPED.isdisjoint(real.relative_to(root).parts):
                yield prefix + name, None
                continue
            yield prefix + name, (root, str(real.relative_to(root)))
            if os.path.isdir(real) and not folder.is_relative_to(real):
                waiting.append((f"{prefix}{name}/", real))
