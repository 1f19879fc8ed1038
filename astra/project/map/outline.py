"""Extracting a file's symbols and imports with tree-sitter.

This runs native code on untrusted input, so call it only in the worker process.
"""

import posixpath
from functools import cache
from importlib import import_module
from pathlib import Path

from tree_sitter import Language, Node, Parser, Query, QueryCursor

_DIALECTS = {
    "py": "python",
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    "tsx": "tsx",
    "go": "go",
    "rs": "rust",
    "java": "java",
}
_MAX_SYMBOLS, _MAX_IMPORTS, _MAX_NAME = 1000, 300, 200


def outline(path: str, source: bytes) -> tuple[str, str]:
    """Return a file's symbols and its imports, each as lines of text.

    A symbol is written as `LINE NAME`. An import is written like a path, so `a.b` and `a::b` are both `a/b`.
    """
    dialect = _DIALECTS.get(path.rpartition(".")[2])
    if dialect is None:
        return "", ""
    parser, query = _grammar(dialect)
    symbols: dict[str, None] = {}
    imports: dict[str, None] = {}
    for _, found in QueryCursor(query).matches(parser.parse(source).root_node):
        if "name" in found:
            symbols[f"{found['name'][0].start_point[0] + 1} {_text(found['name'][0])}\n"] = None
        else:
            names = [_text(node) for node in (*found["import"], *found.get("member", ()))]
            imports[_as_path(dialect, posixpath.dirname(path), names) + "\n"] = None
    return "".join([*symbols][:_MAX_SYMBOLS]), "".join([*imports][:_MAX_IMPORTS])


@cache
def _grammar(dialect: str) -> tuple[Parser, Query]:
    if dialect in ("typescript", "tsx"):
        load, queries = getattr(import_module("tree_sitter_typescript"), f"language_{dialect}"), "javascript typescript"
    else:
        load, queries = import_module(f"tree_sitter_{dialect}").language, dialect
    language = Language(load())
    text = "".join((Path(__file__).parent / "queries" / f"{name}.scm").read_text() for name in queries.split())
    return Parser(language), Query(language, text)


def _text(node: Node) -> str:
    return "".join((node.text or b"")[:_MAX_NAME].decode(errors="replace").split())


def _as_path(dialect: str, folder: str, names: list[str]) -> str:
    if dialect in ("python", "java", "rust"):
        dots = len(names[0]) - len(names[0].lstrip("."))
        start = [folder, *[".."] * (dots - 1)] if dots else []
        names = [*start, *(name.lstrip(".").replace(".", "/").replace("::", "/") for name in names)]
    elif names[0].startswith("."):
        names = [folder, *names]
    return posixpath.normpath(posixpath.join(*names))
