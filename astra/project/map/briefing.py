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


def escaped(name: str) -> str:
    """Escape a name from the repository, so that it stays on one line and cannot close a tag."""
    return name if name.isprintable() and "<" not in name else ascii(name).replace("<", r"\x3c")


def describe(facts: ProjectFacts | None, git: GitState | None, workspace: Path, lines: Sequence[str]) -> str:
    fact_lines = [*(_inventory_lines(facts) if facts else ()), *(_git_lines(git, workspace) if git else ())]
    files = "".join(f"{line}\n" for line in _those_that_fit(lines, MAX_MAP))
    text = prompt("briefing").format(facts="\n".join(fact_lines), map=files and prompt("map") + files)
    return text if fact_lines else ""


def map_line(path: str, entry: FileProfile, query: Query, tests: Sequence[str]) -> str:
    """Describe a file in one line, with its tests and the symbols whose names are closest to the task."""
    symbols = {name: number for number, _, name in (line.partition(" ") for line in entry.symbols.splitlines())}
    chosen = list(dict.fromkeys([*query.closest(symbols), *symbols]))[:_SYMBOLS]
    line = escaped(path)
    if chosen:
        line += ": " + ", ".join(f"{escaped(name[:60])} {symbols[name]}" for name in chosen)
    return f"{line} (tests: {_short_list(tests, 2)})" if tests else line


def _inventory_lines(facts: ProjectFacts) -> list[str]:
    counts = ", ".join(f"{count} {role}" for role, count in sorted(facts.roles.items(), key=lambda item: -item[1]))
    lists = {
        "Ecosystems": facts.ecosystems,
        "Manifests": facts.manifests,
        "Source in": facts.source_roots,
        "Tests in": facts.test_roots,
    }
    return [
        f"Files: {counts or 'none'}",
        *(f"{title}: {_short_list(names, 9)}" for title, names in lists.items() if names),
    ]


def _git_lines(git: GitState, workspace: Path) -> list[str]:
    changes = f"Uncommitted changes: {_short_list(git.changed, 10) or 'none'}"
    if Path(git.root) != workspace:
        # The branch and history of a checkout further up are outside the workspace.
        return [changes] if git.changed else []
    head = "with no commits" if git.head == "(initial)" else f"at {git.head[:10]}"
    return [f"Git: branch {escaped(git.branch[:100])} {head}", changes]


def _short_list(names: Sequence[str], most: int) -> str:
    kept = _those_that_fit([escaped(name) for name in names[:most]], _MAX_LIST)
    if more := len(names) - len(kept):
        kept.append(f"{more} more")
    return ", ".join(kept)


def _those_that_fit(texts: Sequence[str], room: int) -> list[str]:
    kept = []
    for text in texts:
        if len(text) < room:
            kept.append(text)
            room -= len(text) + 1
    return kept
