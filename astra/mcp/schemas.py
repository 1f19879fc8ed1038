"""Rewriting a server's JSON Schema in the few keywords that every provider accepts.

A provider that refuses one tool refuses the whole request. The server still checks a call against its own schema.
"""

import json
import re
import unicodedata
from typing import Any

_MAX_NODES, _MAX_DEPTH, _MAX_DESCRIPTION = 500, 8, 1000
_MAX_READ = 500_000
"""This many characters of a schema are gone through, counting a part each time that a reference leads to it."""
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_TOLD_IN_WORDS = ("enum", "const", "default", "format", "pattern", "minimum", "maximum", "minItems", "maxItems")
_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")

Schema = dict[str, Any]


class _UnfitError(Exception):
    pass


def plain_text(text: object, most: int) -> str:
    """Put a server's text on one line, without the characters that a model reads but a person cannot see."""
    line = " ".join(text[: most * 4].split()) if isinstance(text, str) else ""
    line = "".join(character for character in line if not unicodedata.category(character).startswith("C"))
    return line if len(line) <= most else f"{line[: most - 1]}…"


def plain_schema(schema: Schema) -> Schema | None:
    """Return None if the schema is too large, or names an argument in a way that a provider refuses."""
    try:
        plain = _Rewriter(schema).rewrite(schema, 0)
    except _UnfitError:
        return None
    # No provider takes a choice at the top, so there the arguments of all the choices are offered together.
    choices = [*plain.get("anyOf", ()), plain]
    properties = {name: field for choice in choices for name, field in choice.get("properties", {}).items()}
    return {"type": "object", "properties": properties, "required": plain.get("required", [])}


class _Rewriter:
    def __init__(self, root: Schema) -> None:
        self._root, self._nodes, self._read = root, 0, 0

    def rewrite(self, node: object, depth: int, within: tuple[object, ...] = ()) -> Schema:
        """`within` lists the references that led here. One that leads back to itself is not followed again."""
        reference = node.get("$ref") if isinstance(node, dict) else None
        if depth > _MAX_DEPTH or reference in within:
            return {}
        whole, within = self._flattened(node, 0), (*within, reference) if reference else within
        choices = [each for each in _list(whole.get("anyOf") or whole.get("oneOf")) if each != {"type": "null"}]
        kinds = [kind for kind in _TYPES if kind in (*_list(whole.get("type")), whole.get("type"))]
        kinds = kinds or (["object"] if "properties" in whole else [])
        if len(kinds) == 1:
            plain = self._of_type(kinds[0], whole, depth, within)
            if choices and not depth:
                plain["anyOf"] = [self.rewrite(choice, 1, within) for choice in choices]
        else:
            either = [self.rewrite(choice, depth + 1, within) for choice in choices]
            either = either or [self._of_type(kind, whole, depth, within) for kind in kinds]
            plain = either[0] if len(either) == 1 else {"anyOf": either} if either else {}
        told = [key for key in _TOLD_IN_WORDS if whole.get(key) is not None and key not in plain]
        words = [plain_text(whole.get("description"), _MAX_DESCRIPTION) or plain.get("description")]
        words += [f"({key}: {plain_text(json.dumps(whole[key], ensure_ascii=False), 200)})" for key in told]
        return plain | ({"description": " ".join(filter(None, words))} if any(words) else {})

    def _of_type(self, kind: str, whole: Schema, depth: int, within: tuple[object, ...]) -> Schema:
        plain: Schema = {"type": kind}
        if kind == "array":
            plain["items"] = self.rewrite(whole.get("items"), depth + 1, within)
        elif kind == "object" and (fields := _table(whole.get("properties"))):
            if not all(map(_PROPERTY.fullmatch, fields)):
                raise _UnfitError
            plain["properties"] = {name: self.rewrite(field, depth + 1, within) for name, field in fields.items()}
            plain["required"] = [name for name in fields if name in _list(whole.get("required"))]
        elif kind == "string":
            options = [each for each in _list(whole.get("enum")) if each is not None]
            if options and all(isinstance(option, str) and option and option.isprintable() for option in options):
                plain["enum"] = [*dict.fromkeys(options)]
        return plain

    def _flattened(self, node: object, hops: int) -> Schema:
        """Merge into a node what its `$ref` and `allOf` name. A reference to another document is never fetched."""
        self._nodes, self._read = self._nodes + 1, self._read + len(str(node))
        if self._nodes > _MAX_NODES or self._read > _MAX_READ:
            raise _UnfitError
        own = _table(node)
        parts = [self._target(own["$ref"])] if "$ref" in own else []
        parts = [*parts, *_list(own.get("allOf"))] if hops < _MAX_DEPTH else []
        merged: Schema = {}
        for part in (*(self._flattened(part, hops + 1) for part in parts), own):
            fields = _table(merged.get("properties")) | _table(part.get("properties"))
            required = _list(merged.get("required")) + _list(part.get("required"))
            merged |= part | {"required": required} | ({"properties": fields} if fields else {})
        return merged

    def _target(self, reference: object) -> object:
        if not (isinstance(reference, str) and reference.startswith("#")):
            return None
        node: object = self._root
        for key in reference.split("/")[1:]:
            node = _table(node).get(key.replace("~1", "/").replace("~0", "~"))
        return node


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: object) -> Schema:
    return value if isinstance(value, dict) else {}
