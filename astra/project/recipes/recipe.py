"""What `--setup auto` does for a workspace, as data."""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from astra.project import roles
from astra.project.checks.check import shell_functions
from astra.project.manifests import Folder
from astra.project.recipes.toolchains import Need

_MAX_MEMBERS = 2000
_MAX_GLOBS = 100
_DEEPEST_GLOB = 4
_LONGEST_PATH = 1000
_HAVE_SCRIPTS = ("python", "node", "ruby", "java", "toolchain")


@dataclass(frozen=True)
class RecipeStep:
    title: str
    script: str
    language: str = ""
    folder: str | None = None
    """The folder of the project that it is for. None stands for all the projects in its language."""
    is_optional: bool = False
    """Whether the setup goes on if it fails, even in a project that the tests need."""
    fallback: tuple["RecipeStep", ...] = ()
    """If it fails, these steps do its work in parts."""


@dataclass(frozen=True)
class Problem:
    """A fault in the manifests of one project of the workspace."""

    text: str
    language: str
    folder: str
    is_optional: bool = False


@dataclass
class Recipe:
    """The steps that install a project's dependencies.

    The `fetch` steps have the network but see only `files`, so that the project's source cannot leak.
    """

    files: dict[str, bytes | None] = field(default_factory=dict)
    """The only files that the fetch steps see, by path. None stands for the workspace's own file, read when needed."""
    fetch: list[RecipeStep] = field(default_factory=list)
    offline: list[RecipeStep] = field(default_factory=list)
    """The steps that run after the fetch. They see the workspace, and have no network."""
    tools: set[str] = field(default_factory=set)
    """The programs that the steps or the tests run."""
    needs: list[Need] = field(default_factory=list)
    """The versions that the toolchains among those may have, with the most binding first."""
    libraries: set[str] = field(default_factory=set)
    """The Debian packages that the dependencies are built against."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables for the steps, and for every action afterwards."""
    folders: set[str] = field(default_factory=set)
    """The folders that the fetch fills, such as `node_modules`."""
    requirements: list[str] = field(default_factory=list)
    """The Python requirements, which an image may already satisfy."""
    packages: list[str] = field(default_factory=list)
    """The packages of other languages, which an image is assumed not to have."""
    problems: list[Problem] = field(default_factory=list)

    @property
    def declared_needs(self) -> list[Need]:
        return [need for need in self.needs if not need.is_hint]

    def include(self, folder: Folder, *names: str) -> None:
        """Give the fetch steps those of these files that exist."""
        self.files |= {folder.inside(name): None for name in names if name in folder.names}

    def check_parses(self, language: str, root: Folder, folder: Folder, name: str) -> None:
        """Note a problem if a manifest does not parse. It would otherwise read as having no dependencies."""
        if name in folder.names and not isinstance(folder.value(name), dict):
            text = f"{folder.inside(name)} is malformed, a link, or larger than 1 MB"
            self.problems.append(Problem(text, language, root.path))


def step(title: str, folder: Folder, language: str, *commands: list[str]) -> RecipeStep:
    """Make a step that runs `commands` in `folder`, which is made first since a fetch may be given no file of it.

    They may call the functions of `scripts/<language>.sh`. Every word is quoted, so the shell interprets none of it.
    """
    lines = [script("prelude"), script(language) if language in _HAVE_SCRIPTS else ""]
    lines += [shell_functions("editable")] if language == "python" else []
    lines += map(shlex.join, [["mkdir", "-p", f"./{folder.path}"], ["cd", f"./{folder.path}"], *commands])
    return RecipeStep(f"{title} in {folder.path}" if folder.path else title, "\n".join(lines), language, folder.path)


def optional(step: RecipeStep) -> RecipeStep:
    return replace(step, is_optional=True)


def script(name: str, suffix: str = ".sh") -> str:
    return (Path(__file__).parent / "scripts" / (name + suffix)).read_text()


def locate(folder: Folder, relative: str) -> Folder | None:
    """Resolve a path that a manifest in `folder` names. Returns None if it leaves the workspace or may hold secrets."""
    path = posixpath.normpath(folder.inside(relative))
    if path.startswith("/") or ".." in path.split("/") or roles.is_private(path):
        return None
    if len(path) > _LONGEST_PATH or not path.isprintable():
        return None
    return Folder(folder.workspace, "" if path == "." else path)


def with_members(root: Folder, manifest: str, named: Callable[[Folder], Iterable[str]]) -> list[Folder]:
    """Return `root` and each folder with `manifest` that it refers to, directly or indirectly.

    `named` gives the paths that one folder refers to. Only the root may use patterns such as `packages/*`.
    """
    found = {root.path: root}
    waiting = [root]
    while waiting and len(found) < _MAX_MEMBERS:
        folder = waiting.pop()
        patterns = list(dict.fromkeys(named(folder)))[:_MAX_MEMBERS]
        globs = [pattern for pattern in patterns if _is_glob(pattern) and folder is root][:_MAX_GLOBS]
        plain = filter(None, (locate(folder, pattern) for pattern in patterns if not _is_glob(pattern)))
        for member in (*plain, *(member for pattern in globs for member in _expand(folder, pattern))):
            if member.path not in found and manifest in member.names:
                found[member.path] = member
                waiting.append(member)
    return list(found.values())


def texts(value: object) -> list[str]:
    """Return the strings in a parsed value that should be a list of strings, ignoring anything else."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def tables(value: object) -> list[dict[str, object]]:
    """Return the tables in a parsed value that should be a list or a table of them, ignoring anything else."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def _is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def _expand(folder: Folder, pattern: str) -> list[Folder]:
    found = [folder]
    for part in pattern.split("/")[: 2 * _DEEPEST_GLOB]:
        if part == "**":
            found = [*found, *_subfolders(found, _DEEPEST_GLOB)]
        elif _is_glob(part):
            found = [child for child in _subfolders(found, 1) if fnmatchcase(posixpath.basename(child.path), part)]
        else:
            found = list(filter(None, (locate(parent, part) for parent in found)))
        found = list({place.path: place for place in found}.values())[:_MAX_MEMBERS]
    return found


def _subfolders(folders: list[Folder], depth: int) -> Iterator[Folder]:
    for _ in range(depth):
        children = (parent.child(name) for parent in folders for name in sorted(parent.names) if name[0] != ".")
        folders = [child for child in children if not roles.is_skipped_folder(child.path, True) and child.names]
        del folders[_MAX_MEMBERS:]
        yield from folders
