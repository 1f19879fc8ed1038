"""What `--setup auto` does for a workspace, as data."""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from astra.project import roles
from astra.project.manifests import Folder

_MAX_MEMBERS = 2000
_MAX_GLOBS = 100
_DEEPEST_GLOB = 4
_LONGEST_PATH = 1000


@dataclass(frozen=True)
class RecipeStep:
    title: str
    script: str


@dataclass
class Recipe:
    files: dict[str, bytes | None] = field(default_factory=dict)
    """All that the fetch sees, by path. None stands for the workspace's own file, which is not read until needed."""
    fetch: list[RecipeStep] = field(default_factory=list)
    offline: list[RecipeStep] = field(default_factory=list)
    """These see the workspace, and have no network."""
    tools: set[str] = field(default_factory=set)
    env: dict[str, str] = field(default_factory=dict)
    """For the steps, and for every action afterwards."""
    folders: set[str] = field(default_factory=set)
    """The `node_modules` that the fetch fills."""
    requirements: list[str] = field(default_factory=list)
    """Python's, which an image may well have."""
    packages: list[str] = field(default_factory=list)
    """The other languages', which it is taken not to have."""
    problems: list[str] = field(default_factory=list)

    def show(self, folder: Folder, *names: str) -> None:
        """Let the fetch see those of these files that exist."""
        self.files |= {folder.inside(name): None for name in names if name in folder.names}

    def check(self, folder: Folder, name: str) -> None:
        """A manifest that does not parse reads as empty, which must not pass for having no dependencies."""
        if name in folder.names and not isinstance(folder.value(name), dict):
            self.problems.append(f"{folder.inside(name)} is malformed, a link, or larger than 1 MB")


def step(title: str, folder: Folder, library: str, *commands: list[str]) -> RecipeStep:
    """Commands that may call the functions of `scripts/<library>.sh`. Whatever is in their words stays text."""
    lines = [script("prelude"), script(library) if library else ""]
    lines += map(shlex.join, [["cd", f"./{folder.path}"], *commands])
    return RecipeStep(f"{title} in {folder.path}" if folder.path else title, "\n".join(lines))


def script(name: str) -> str:
    return (Path(__file__).parent / "scripts" / f"{name}.sh").read_text()


def locate(folder: Folder, relative: str) -> Folder | None:
    """The place that a manifest in `folder` names, unless it lies outside the workspace or among its secrets."""
    path = posixpath.normpath(folder.inside(relative))
    if path.startswith("/") or ".." in path.split("/") or roles.is_private(path):
        return None
    if len(path) > _LONGEST_PATH or not path.isprintable():
        return None
    return Folder(folder.workspace, "" if path == "." else path)


def family(root: Folder, manifest: str, named: Callable[[Folder], Iterable[str]]) -> list[Folder]:
    """`root` first, then each folder with that manifest that is `named` from one already found.

    The root may name folders by a pattern such as `packages/*`.
    """
    found = {root.path: root}
    waiting = [root]
    while waiting and len(found) < _MAX_MEMBERS:
        folder = waiting.pop()
        patterns = list(dict.fromkeys(named(folder)))[:_MAX_MEMBERS]
        wild = [pattern for pattern in patterns if _is_wild(pattern) and folder is root][:_MAX_GLOBS]
        plain = filter(None, (locate(folder, pattern) for pattern in patterns if not _is_wild(pattern)))
        for member in (*plain, *(member for pattern in wild for member in _expand(folder, pattern))):
            if member.path not in found and manifest in member.names:
                found[member.path] = member
                waiting.append(member)
    return list(found.values())


def texts(value: object) -> list[str]:
    """The strings in what should be a list of them."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def tables(value: object) -> list[dict[str, object]]:
    """The tables in what should be a list, or a table, of them."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def _is_wild(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def _expand(folder: Folder, pattern: str) -> list[Folder]:
    found = [folder]
    for part in pattern.split("/")[: 2 * _DEEPEST_GLOB]:
        if part == "**":
            found = [*found, *_below(found, _DEEPEST_GLOB)]
        elif _is_wild(part):
            found = [child for child in _below(found, 1) if fnmatchcase(posixpath.basename(child.path), part)]
        else:
            found = list(filter(None, (locate(parent, part) for parent in found)))
        found = list({place.path: place for place in found}.values())[:_MAX_MEMBERS]
    return found


def _below(folders: list[Folder], depth: int) -> Iterator[Folder]:
    for _ in range(depth):
        children = (parent.child(name) for parent in folders for name in sorted(parent.names) if name[0] != ".")
        folders = [child for child in children if not roles.is_skipped_folder(child.path, True) and child.names]
        del folders[_MAX_MEMBERS:]
        yield from folders
