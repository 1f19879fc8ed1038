"""Finding the skills and custom commands of a workspace and of its user."""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.mounts import OWN_SKILLS, WORKSPACE
from astra.project import skill_places
from astra.project.skills import document
from astra.project.skills.document import BadDocumentError
from astra.project.skills.sources import Above, Repository, Source, UserHome, names_in, read

MAX_FILES, MAX_BYTES = 1000, 32 << 20
"""At most this many files and folders are tried in the workspace, and this much is read, and so in the home."""
_MAX_DESCRIPTION, _MAX_PROBLEMS, _MAX_DEPTH = 1024, 10, 3


@dataclass(frozen=True)
class Skill:
    """A skill, or a custom command. That is a skill with no folder, which only the user can invoke."""

    name: str
    description: str
    body: str
    hint: str
    """The arguments that it expects, in its author's words."""
    file: Path
    """The path at which it was found, which may have links in it."""
    is_own: bool
    """It comes from the user's home, and not from the repository."""
    sandbox_path: str | None
    """Where the sandbox has its SKILL.md. A command has none."""
    is_for_model: bool
    is_for_user: bool

    @property
    def is_copied(self) -> bool:
        """Whether it lies outside the workspace, so that the sandbox has it only as a copy."""
        return bool(self.sandbox_path and self.sandbox_path.startswith(OWN_SKILLS))


@dataclass
class Library:
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def commands(self) -> dict[str, Skill]:
        """Those that `/NAME` invokes."""
        return {name: skill for name, skill in self.skills.items() if skill.is_for_user}

    def overlay(self, nearer: "Library") -> None:
        self.problems += nearer.problems
        for name, skill in nearer.skills.items():
            if (replaced := self.skills.get(name)) and replaced.is_own and replaced.body != skill.body:
                self.problems.append(f"The repository's /{name} replaces yours, {replaced.file}.")
            self.skills[name] = skill

    def problem_with(self, name: str) -> str | None:
        """Say why the skill or command of this name was left out, if it was."""
        pattern = rf"/{re.escape(name.replace(':', '/'))}(?:/skill)?(?:\.md)? is left out: "
        return next((problem for problem in self.problems if re.search(pattern, problem, re.IGNORECASE)), None)

    @property
    def warnings(self) -> list[str]:
        more = len(self.problems) - _MAX_PROBLEMS
        return self.problems[:_MAX_PROBLEMS] + ([f"{more} more skills or commands have problems."] if more > 0 else [])


def find_skills(
    workspace: Path | None, *, above: Path | None = None, own: bool = True, secrets: Container[str] = ()
) -> Library:
    """Read the skills in `workspace`, those of the repository's folders over `above`, and with `own` the user's.

    The nearer of these wins a clash of names, then a skill over a command, and then the earlier place. No file's
    content makes this raise an error.
    """
    library = _Search(UserHome()).run(skill_places.IN_HOME) if own else Library()
    if above and (places := skill_places.places_above(above)):
        library.overlay(_Search(Above(places)).run(places))
    if workspace:
        library.overlay(_Search(Repository(workspace, secrets)).run(skill_places.IN_REPOSITORY))
    return library


class _Search:
    def __init__(self, source: Source) -> None:
        self._source, self._is_own = source, isinstance(source, UserHome)
        self._library, self._tried, self._bytes_read = Library(), 0, 0

    def run(self, places: Iterable[str | Path]) -> Library:
        for place in places:
            folder = self._source.root / place
            if folder.name == "skills":
                for inner in self._entries(folder):
                    self._add_skill(inner)
            else:
                self._add_commands(folder, ())
        if self._is_over_budget:
            whose = "Your home" if self._is_own else "The repository"
            self._library.problems.insert(
                0, f"{whose} has over {MAX_FILES:,} skills and commands, or 32 MB of them. The rest are left out."
            )
        return self._library

    @property
    def _is_over_budget(self) -> bool:
        return self._tried > MAX_FILES or self._bytes_read > MAX_BYTES

    def _entries(self, folder: Path) -> Iterator[Path]:
        with self._reporting(folder):
            for name in names_in(self._source, folder):
                self._tried += 1
                if self._is_over_budget:
                    return
                yield folder / name

    def _add_skill(self, folder: Path) -> None:
        with self._reporting(folder):
            for name in [name for name in names_in(self._source, folder) if name.lower() == "skill.md"][:1]:
                self._add(folder / name, folder.name, is_skill=True)

    def _add_commands(self, folder: Path, namespace: tuple[str, ...]) -> None:
        for path in self._entries(folder):
            if path.suffix.lower() == ".md":
                self._add(path, ":".join([*namespace, path.stem]), is_skill=False)
            elif len(namespace) < _MAX_DEPTH:
                self._add_commands(path, (*namespace, path.name))

    def _add(self, file: Path, name: str, *, is_skill: bool) -> None:
        with self._reporting(file):
            real, data = read(self._source, file)
            self._bytes_read += len(data)
            parsed = document.parse(data)
            fields, description = parsed.fields, parsed.fields.get("description", "")
            if is_skill and not description:
                raise BadDocumentError("it has no description. Start it with `---`, `description: TEXT` and `---`.")
            if not (is_skill or parsed.body):
                raise BadDocumentError("it has no text.")
            name = _usable_name(fields.get("name", "") if is_skill else "", name)
            skill = Skill(
                name,
                (description or parsed.body.partition("\n")[0].lstrip("# "))[:_MAX_DESCRIPTION],
                parsed.body,
                fields.get("argument-hint", "")[:60],
                file,
                self._is_own,
                self._sandbox_path(name, file, real) if is_skill else None,
                is_for_model=is_skill and fields.get("disable-model-invocation", "").lower() not in ("true", "yes"),
                is_for_user=fields.get("user-invocable", "").lower() not in ("false", "no"),
            )
            self._library.skills.setdefault(name, skill)

    def _sandbox_path(self, name: str, file: Path, real: Path) -> str:
        if isinstance(self._source, UserHome | Above):
            return f"{OWN_SKILLS}/{name}/{file.name}"
        return f"{WORKSPACE}/{real.relative_to(self._source.root)}"

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except BadDocumentError as error:
            shown = path if self._is_own else path.relative_to(self._source.root)
            self._library.problems.append(f"{shown} is left out: {error}")


def _usable_name(*names: str) -> str:
    """Return the first of the names that can follow a slash, in lower case and with hyphens for spaces and dots."""
    for name in (re.sub(r"[ .]", "-", name.lower()) for name in names):
        if re.fullmatch(skill_places.NAME, name):
            return name
    raise BadDocumentError("its name should be up to 64 letters, digits and hyphens. Rename it.")
