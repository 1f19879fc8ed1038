"""Putting the facts and the ranked map into words, within a fixed size."""

from collections.abc import Sequence
from pathlib import Path

from astra.project.map.facts import GitState, ProjectFacts
from astra.project.map.profile import FileProfile
from astra.project.map.ranking import Query

MAX_MAP = 3000
_MAX_LIST = 400
_SYMBOLS = 6


def prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.txt").read_text()


def shown(name: str) -> str:
    """A name from the repository, on one line and unable to close a tag."""
    return name if name.isprintable() and "<" not in name else ascii(name).replace("<", r"\x3c")


def describe(facts: ProjectFacts | None, git: GitState | None, workspace: Path, lines: Sequence[str]) -> str:
    said = [*(_inventory(facts) if facts else ()), *(_git(git, workspace) if git else ())]
    files = "".join(f"{line}\n" for line in _fitting(lines, MAX_MAP))
    text = prompt("briefing").format(facts="\n".join(said), map=files and prompt("map") + files)
    return text if said else ""


def map_line(path: str, entry: FileProfile, query: Query, tests: Sequence[str]) -> str:
    """The file, with the symbols whose names are closest to the task."""
    symbols = {name: number for number, _, name in (line.partition(" ") for line in entry.symbols.splitlines())}
    chosen = list(dict.fromkeys([*query.closest(symbols), *symbols]))[:_SYMBOLS]
    line = shown(path)
    if chosen:
        line += ": " + ", ".join(f"{shown(name[:60])} {symbols[name]}" for name in chosen)
    return f"{line} (tests: {_list(tests, 2)})" if tests else line


def _inventory(facts: ProjectFacts) -> list[str]:
    counts = ", ".join(f"{count} {role}" for role, count in sorted(facts.roles.items(), key=lambda item: -item[1]))
    lists = {
        "Ecosystems": facts.ecosystems,
        "Manifests": facts.manifests,
        "Source in": facts.source_roots,
        "Tests in": facts.test_roots,
    }
    return [f"Files: {counts or 'none'}", *(f"{title}: {_list(names, 9)}" for title, names in lists.items() if names)]


def _git(git: GitState, workspace: Path) -> list[str]:
    changes = f"Uncommitted changes: {_list(git.changed, 10) or 'none'}"
    if Path(git.root) != workspace:
        # The branch and history of a checkout further up are outside the workspace.
        return [changes] if git.changed else []
    head = "with no commits" if git.head == "(initial)" else f"at {git.head[:10]}"
    return [f"Git: branch {shown(git.branch[:100])} {head}", changes]


def _list(names: Sequence[str], most: int) -> str:
    kept = _fitting([shown(name) for name in names[:most]], _MAX_LIST)
    if more := len(names) - len(kept):
        kept.append(f"{more} more")
    return ", ".join(kept)


def _fitting(texts: Sequence[str], room: int) -> list[str]:
    kept = []
    for text in texts:
        if len(text) < room:
            kept.append(text)
            room -= len(text) + 1
    return kept
