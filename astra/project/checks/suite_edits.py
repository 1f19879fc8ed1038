"""What the agent did to the project's tests and to their runner's configuration, as far as the text shows it."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from astra.project.roles import is_code, is_test, role

_DEFINITION = r"""(?mx) ^[ \t]*(?:async\ )?def\ (test\w*)
    | ^func\ ((?:Test|Example|Fuzz)\w*)
    | \#\[(?:\w+::)?test\b[^\n]{0,200}?\]\s*(?:\#\[[^\n]{0,200}\]\s*){0,9}(?:pub\ |async\ )*fn\ (\w+)
    | (?:@\w*Test\b|\[(?:Test|Fact|Theory|TestMethod)\])[^{]{0,300}?\b(?:void|fun|Task)\ (\w+)
    | \bfunction\ (test\w*)
    | ^[ \t]*TEST(?:_[FP])?\(\w+,\ *(\w+)
    | ^[ \t]*(?:TEST_CASE|SCENARIO)\(\s*"([^"\n]{1,200})
    | ^[ \t]*(?:START_TEST|BOOST_AUTO_TEST_CASE)\ *\((\w+)
    | ^(?:static\s+)?(?:void|int)\s+(test_\w+)\ *\([^);]{0,200}\)\s*\{
    | (?:(?<![\w.])(?:test|it)|test['"]\))(?:\.\w+)?[(\ ]\s*['"`]([^'"`\n]{1,200})
    """
_HIDING = (
    r"[.@](?:skip|Skip)\w{0,20}|\b(?:skip|todo|only): |\bskip[ (]|\bSkip(?:Test| =)|\b(?:importorskip|xfail)\b"
    r"|\bexpectedFailure|\b__test__|\bload_tests|\bcollect_ignore|(?m:^del \w)|\bmarkTest(?:Skipped|Incomplete)"
    r"|\b(?:it|test|describe)\.(?:only|todo|failing|fails)\b|\b[xf](?:it|describe|test)[( ]|\bpending\b"
    r"|//go:build|\bTestMain|#\[ignore|#\[should_panic|#!?\[cfg\((?!test\))|@(?:Ignore|Disabled)|\[Ignore|\bassume[TF]"
    r"|#if 0|DISABLED|WILL_FAIL|XFAIL|GTEST_SKIP|\bshould_fail|\bexit (?:0|77)\b|\|\| *(?:true|:|echo)"
)
_BUILD_FILE = (
    r"CMakeLists\.txt|.*\.cmake|meson\.build|meson\.options|meson_options\.txt"
    r"|.*\.am|Makefile\.in|(?:local|Makemodule)\.mk|configure\.(?:ac|in)"
)
_RUST_TEST_MODULE = r"(?m)^#\[cfg\(test\)\]\s*(?:#\[.*\s*){0,5}(?:pub(?:\(\w+\))? )?mod \w+"
_RUNNER_FILE = r"\.rspec|phpunit\.xml.*|.*\.runsettings|junit-platform\.properties|nextest\.toml|CTestCustom\.cmake.*"
_LEAST_LIKENESS, _MAX_COMPARED, _MAX_WORDS = 0.6, 50, 400


class Edit(NamedTuple):
    """A changed file's text. None stands for a file that is not there."""

    path: str
    old: str | None
    new: str | None


@dataclass
class SuiteEdits:
    may_hide: bool = False
    """A test that was there at the start may no longer run as it did. Adding tests does not count."""
    tests: list[str] = field(default_factory=list)
    """The changed files that hold tests, declare them or serve them."""
    spliced: dict[str, str] = field(default_factory=dict)
    """For a source file that holds its own tests, the new source with the old tests."""
    configuration: list[str] = field(default_factory=list)
    successors: dict[str, str | None] = field(default_factory=dict)
    """For each test that those files defined, its name now, or None if it is gone."""
    has_hiding_words: bool = False
    """A word such as `skip` was added, or a file of tests without known definitions is gone."""


def may_concern_tests(path: str) -> bool:
    name = posixpath.basename(path)
    return is_test(path) or name.endswith(".rs") or re.fullmatch(f"{_BUILD_FILE}|{_RUNNER_FILE}", name) is not None


def read_edits(edits: Sequence[Edit], defining: Collection[str], added: Collection[str]) -> SuiteEdits:
    """`defining` are the files in which the check's definition has changed, and `added` is every new path."""
    found = SuiteEdits()
    tests: list[Edit] = []
    for edit in edits:
        path, old, new = edit.path, edit.old or "", edit.new or ""
        name = posixpath.basename(path)
        if _is_configuration(edit, defining):
            found.configuration += [] if _only_registers(edit, added) else [path]
        elif re.fullmatch(_BUILD_FILE, name):
            # Any statement may drop a test, through a list, a loop or a condition.
            code = Edit(path, _uncommented(old), _uncommented(new))
            tests += [] if _only_registers(code, added) else [code]
        elif is_test(path):
            tests.append(edit)
        elif name.endswith(".rs"):
            (old_code, old_tests), (new_code, new_tests) = _split_rust(old), _split_rust(new)
            if old_tests != new_tests:
                tests.append(Edit(path, old_tests or None, new_tests))
                found.spliced[path] = (new_code if edit.new else old_code) + old_tests
    found.tests = [edit.path for edit in tests]
    found.successors = _successors(tests)
    # A new test may be skipped, but a new conftest.py or TestMain reaches the old ones.
    reaching = [edit for edit in tests if edit.old or "conftest" in edit.path or "TestMain" in (edit.new or "")]
    hiding = [edit.path for edit in reaching if _hiding_words(edit.new) - _hiding_words(edit.old)]
    found.has_hiding_words = bool(hiding) or any(_is_lost(edit, tests) for edit in tests)
    found.may_hide = bool(found.configuration or hiding) or not all(map(_only_appends, tests))
    return found


def _is_configuration(edit: Edit, defining: Collection[str]) -> bool:
    """A conftest.py is configuration if its hooks change. Its fixtures are part of the tests."""
    name = posixpath.basename(edit.path)
    if name == "conftest.py":
        hooks = r"(?m)^(?:def pytest_|collect_ignore).*(?:\n(?![^\s\]]).*){0,999}"
        old, new = ([hook.split() for hook in re.findall(hooks, text or "")] for text in (edit.old, edit.new))
        return old != new
    return (edit.path in defining and not re.fullmatch(_BUILD_FILE, name)) or bool(re.fullmatch(_RUNNER_FILE, name))


def _only_registers(edit: Edit, added: Collection[str]) -> bool:
    """Whether a build file only gained the names of new files, without which the agent's work would not build."""
    listing = rf"Cargo\.toml|pom\.xml|go\.work|{_BUILD_FILE}"
    is_build_file = role(edit.path) == "build" or re.fullmatch(listing, posixpath.basename(edit.path))
    old, new = edit.old or "", edit.new or ""
    if not is_build_file or _hiding_words(new) - _hiding_words(old) or Counter(_words(old)) - Counter(_words(new)):
        return False
    stems = {part.partition(".")[0] for path in added for part in path.split("/")}
    lines = set(new.splitlines()) - set(old.splitlines())
    named = (line for line in lines if not re.fullmatch(r"\s*(?:\[.*\])?", line))
    return all(not stems.isdisjoint(re.findall(r"[\w-]+", line)) for line in named)


def _only_appends(edit: Edit) -> bool:
    """Whether the file is new, or has only gained imports, and tests of new names at its end."""
    if edit.old is None:
        return True
    old, new = (
        [line for line in text.rstrip("}\r\n ").splitlines() if not re.match(r"\s*$|import |from |use ", line)]
        for text in (edit.old, edit.new or "")
    )
    before, gained = _definitions([edit.old]), _definitions(["\n".join(new[len(old) :])])
    return bool(gained) and new[: len(old)] == old and before.keys().isdisjoint(gained)


def _is_lost(edit: Edit, edits: Iterable[Edit]) -> bool:
    """Whether a deleted program may have been a test, and has not come back under another test's path."""
    if not edit.old or edit.new is not None or not is_code(edit.path) or _definitions([edit.old]):
        return False
    return not any(other.old is None and _is_like(edit.old, other.new or "") for other in edits)


def _successors(edits: Sequence[Edit]) -> dict[str, str | None]:
    old, new = _definitions(edit.old or "" for edit in edits), _definitions(edit.new or "" for edit in edits)
    unclaimed = [name for name in new if name not in old][:_MAX_COMPARED]
    successors: dict[str, str | None] = {}
    for name, bodies in old.items():
        if name in new:
            successors[name] = name if len(new[name]) >= len(bodies) else None
        elif renamed := next((other for other in unclaimed if _is_like(bodies[0], new[other][0])), None):
            successors[name] = renamed
            unclaimed.remove(renamed)
        else:
            successors[name] = None
    return successors


def _definitions(texts: Iterable[str]) -> dict[str, list[str]]:
    """Return the text that follows each test's name, for each test of that name. Commented lines do not count."""
    found: dict[str, list[str]] = {}
    for text in texts:
        code = _uncommented(text)
        starts = list(re.finditer(_DEFINITION, code))
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            body = code[start.end() : following.start() if following else None]
            found.setdefault(start[start.lastindex or 0], []).append(body)
    return found


def _uncommented(text: str) -> str:
    """Drop whole lines of comment, and block comments that start a line."""
    return re.sub(r"(?m)^[ \t]*(?://.*|#(?![\[!]).*|/\*(?s:.*?)(?:\*/|\Z))", "", text)


def _is_like(old: str, new: str) -> bool:
    """Compare two tests by their words, since the punctuation of any two is alike."""
    one, other = (re.findall(r"\w+|[=!<>]=", text)[:_MAX_WORDS] for text in (old, new))
    return SequenceMatcher(None, one, other, autojunk=False).ratio() >= _LEAST_LIKENESS


def _hiding_words(text: str | None) -> Counter[str]:
    return Counter(re.findall(_HIDING, text or ""))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _split_rust(source: str) -> tuple[str, str]:
    """Return a Rust file's code and its modules of tests. By custom, one that is written in place comes last."""
    declaration, inline = rf"{_RUST_TEST_MODULE};\n?", re.search(rf"{_RUST_TEST_MODULE}\s*\{{", source)
    code, tests = (source[: inline.start()], source[inline.start() :]) if inline else (source, "")
    return re.sub(declaration, "", code), "".join(re.findall(declaration, code)) + tests
