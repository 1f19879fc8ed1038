"""The sessions of a noxfile, which is parsed and never run."""

import ast
from collections.abc import Iterator

from astra.project.declared.declaration import MAX_ITEMS, Declaration, rank
from astra.project.manifests import Folder, parse_python, strings

_UNKNOWN = "$unknown"
_MAX_DEPTH = 10


def read(folder: Folder) -> Iterator[Declaration]:
    """Yield the one session that is most like the project's ordinary test run."""
    module = parse_python(folder.text("noxfile.py"))
    constants: dict[str, object] = {}
    sessions = []
    for statement in module.body:
        _assign(statement, constants)
        if isinstance(statement, ast.FunctionDef) and statement.decorator_list:
            sessions.append(statement)
    for session in sorted(sessions, key=lambda function: rank(function.name))[:MAX_ITEMS]:
        found = Declaration(f"noxfile.py: {session.name}")
        for node in (node for decorator in session.decorator_list for node in ast.walk(decorator)):
            if isinstance(node, ast.keyword) and node.arg in ("python", "py"):
                found.add_pythons(strings(_value(node.value, constants)))
        names = dict(constants)
        for statement in _statements(session.body):
            _assign(statement, names)
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
                _add_call(found, statement.value, names)
        if found.commands:
            yield found
            return


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements in order. A condition is taken as false, as it usually guards a special case."""
    waiting = body[::-1]
    while waiting:
        match statement := waiting.pop():
            case ast.If(orelse=inner) | ast.With(body=inner) | ast.Try(body=inner):
                waiting += inner[::-1]
            case _:
                yield statement


def _assign(statement: ast.stmt, names: dict[str, object]) -> None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            names[name] = _value(value, names)


def _add_call(found: Declaration, call: ast.Call, names: dict[str, object]) -> None:
    words = _words(call.args, names)
    match call.func:
        case ast.Attribute(attr="install"):
            found.add_install_arguments(words)
        case ast.Attribute(attr="chdir" | "cd") if words:
            found.change_folder(words[0])
        case ast.Attribute(attr="run" | "run_install" | "run_always"):
            before = len(found.commands)
            found.add_command(words)
            variables = next((_value(option.value, names) for option in call.keywords if option.arg == "env"), None)
            if isinstance(variables, dict) and len(found.commands) > before:
                found.add_variables(variables)


def _words(nodes: list[ast.expr], names: dict[str, object], depth: int = _MAX_DEPTH) -> list[str]:
    values = (_value(node, names, depth) for node in nodes[:MAX_ITEMS])
    words = (word for value in values for word in (value if isinstance(value, list) else [value]))
    return [word if isinstance(word, str) else _UNKNOWN for word in words][:MAX_ITEMS]


def _value(node: ast.expr | None, names: dict[str, object], depth: int = _MAX_DEPTH) -> object:
    """Return the string, list of strings or table that an expression stands for, as far as that is plain to see."""
    match node if depth else None:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name):
            return names.get(name, _UNKNOWN)
        case ast.Attribute(attr="posargs"):
            return []
        case ast.List(items) | ast.Tuple(items):
            return _words(items, names, depth - 1)
        case ast.Starred(inner) | ast.IfExp(orelse=inner) | ast.BoolOp(values=[*_, inner]):
            return _value(inner, names, depth - 1)
        case ast.Dict(keys, values):
            named = (
                (key.value, value) for key, value in zip(keys, values, strict=True) if isinstance(key, ast.Constant)
            )
            return {str(key): _value(value, names, depth - 1) for key, value in named}
        case ast.Call(ast.Attribute(attr="dependency_groups"), [_, *groups]):
            return [f"--group={group[:100]}" for group in _words(groups, names, depth - 1)]
    return _UNKNOWN
