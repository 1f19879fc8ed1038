"""Print the command reference, from the commands' own help."""

from collections.abc import Iterator
from typing import Any

from astra.cli import options
from astra.cli.app import root_command

SHARED = {"Model options": options.MODEL, "Loop options": options.LOOP, "Sandbox options": options.SANDBOX}
INTRODUCTION = """# Commands

`make docs` writes this page from the commands' own help. `-h` works everywhere, and `--version` prints the version.
An ID is a session's id, a unique prefix of it, or `last`.

Every command takes [`--debug`](settings.md#the-debug-log), before or after its name. The model, loop and sandbox
options can also be [saved, or set by variables](settings.md).

| Short form | Stands for |
|---|---|
| `astra -t TASK` | `astra sandbox -t TASK` |
| `astra [WORKSPACE]` | `astra chat [WORKSPACE]` |
| `astra "SEVERAL WORDS"` | `astra chat "SEVERAL WORDS"`, which sends them as the first message |
| `astra --resume ID` | `astra resume ID` |
| `astra --sessions` | `astra sessions list` |
"""


def reference() -> str:
    root = root_command()
    parts = [INTRODUCTION, *(text for name, command in root.commands.items() for text in _sections(name, command))]
    for title, table in SHARED.items():
        parts.append(f"## {title}\n\n{_table([p for p in root.commands['sandbox'].params if p.name in table])}")
    return "\n".join(parts)


def _sections(name: str, command: Any) -> Iterator[str]:
    if command.hidden:
        return
    subcommands, names = getattr(command, "commands", {}), {parameter.name for parameter in command.params}
    if not subcommands or command.invoke_without_command:
        shared = [title for title, table in SHARED.items() if table.keys() <= names]
        own = [
            p for p in command.params if p.param_type_name == "option" and not any(p.name in SHARED[t] for t in shared)
        ]
        arguments = [p.metavar or p.name.upper() for p in command.params if p.param_type_name == "argument"]
        links = ", ".join(f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in shared)
        text = " ".join(command.help.split()) + (f" It also takes: {links}." if links else "")
        yield f"## astra {' '.join([name, *arguments])}\n\n{text}\n" + (f"\n{_table(own)}" if own else "")
    for inner, subcommand in subcommands.items():
        yield from _sections(f"{name} {inner}", subcommand)


def _table(parameters: list[Any]) -> str:
    rows = ["| Option | Meaning |", "|---|---|"]
    for parameter in parameters:
        flag = f"{', '.join(parameter.opts + parameter.secondary_opts)} {parameter.metavar or ''}".strip()
        default = f" [default: {parameter.default}]" if parameter.default else ""
        cells = (f"`{flag}`", " ".join((parameter.help or "").split()) + default)
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
