"""Which tests belong to a source file: by name, by import, and in Go by package."""

import posixpath
import re
from collections.abc import Collection, Mapping

from astra.project import roles
from astra.project.map.profile import FileProfile

_TEST_AFFIXES = r"^test_|^Test(?=[A-Z])|[._](?:tests?|spec)$|Tests?$|(?<=[a-z])IT$"
_PACKAGE_FILES = ("__init__", "index", "mod")
_JS_SUFFIXES = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte")


def tests_for(sources: Collection[str], entries: Mapping[str, FileProfile]) -> list[str]:
    """Return the tests among `sources`, then the tests linked to the other files.

    Stronger links come first, and then tests in similar folders.
    """
    code = [path for path in sources if roles.is_code(path) and not roles.is_test(path)]
    names = {(_language(path), posixpath.basename(_module(path))) for path in code}
    modules = {(_language(path), name) for path in code for name in _import_names(path)}
    go_packages = {posixpath.dirname(path) for path in code if path.endswith(".go")}
    tests = {path: entry.imports for path, entry in entries.items() if entry.role == "test"}
    hints = {"_test.go" if language == "go" else name for language, name in names}
    if len(hints) < 20:
        # A substring test rules out most tests cheaply.
        tests = {path: text for hint in hints for path, text in tests.items() if hint in path or hint in text}
    strengths = {path: 4 for path in sources if path in entries and entries[path].role == "test"}
    languages, affixes = {language for language, _ in names}, re.compile(_TEST_AFFIXES)
    for path, imports in tests.items():
        if (language := _language(path)) not in languages:
            continue
        folder, _, name = path.rpartition("/")
        named = (language, affixes.sub("", name.rpartition(".")[0])) in names
        if language == "go":
            strength = (1 + named) * (folder in go_packages)
        else:
            lines = [line for hint in hints if hint in imports for line in imports.split() if hint in line]
            targets = (target for line in lines for target in _targets(line, language))
            strength = 2 * named + any((language, target) in modules for target in targets)
        if strength:
            strengths.setdefault(path, strength)
    folders = {folder for path in code for folder in path.split("/")[:-1]}
    return sorted(strengths, key=lambda path: (-strengths[path], -len(folders.intersection(path.split("/"))), path))


def _language(path: str) -> str:
    suffix = path.rpartition(".")[2]
    return "js" if suffix in _JS_SUFFIXES else "java" if suffix == "kt" else suffix


def _module(path: str) -> str:
    module = posixpath.splitext(path)[0]
    folder, _, name = module.rpartition("/")
    return folder if folder and name in _PACKAGE_FILES else module


def _import_names(path: str) -> list[str]:
    """Return the names by which a file may be imported.

    Where import paths start depends on settings, so any tail of the path counts. The bare file name counts only at the
    root, or directly in `src` or `lib`.
    """
    parts = _module(path).split("/")
    bare = len(parts) == 1 or parts[-2] in ("src", "lib")
    return ["/".join(parts[start:]) for start in range(len(parts) - (not bare))]


def _targets(imported: str, language: str) -> list[str]:
    """Return the modules that an import may refer to.

    Its last part may be an item in a module, and in Rust its first part is the crate.
    """
    if language == "js":
        return [imported.removeprefix("@/"), _module(imported)]
    if language == "rs":
        imported = imported.partition("/")[2]
    return [imported, imported.rpartition("/")[0]]
