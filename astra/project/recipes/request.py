"""Reading the value of `--setup`."""

import re
from dataclasses import dataclass

from astra.errors import UsageError

_SEPARATOR = r"&&|[;\n]"
_BUILT_IN = r"\s*(?:(?P<auto>auto)|astra-install(?P<names>[ \t][^&;\n]*)?)[ \t\r]*"


@dataclass(frozen=True)
class SetupRequest:
    """What `--setup` asks for: system packages, the automatic recipe and a shell command, which run in that order."""

    packages: tuple[str, ...] = ()
    auto: bool = False
    command: str = ""


def parse(text: str) -> SetupRequest:
    """Split the value of `--setup` into its parts.

    `astra-install NAME...` and `auto` may come first, each ended by `&&`, `;` or a new line. The rest is a shell
    command.
    """
    packages: list[str] = []
    auto = False
    while found := re.match(rf"{_BUILT_IN}(?:{_SEPARATOR}|\Z)", text, re.IGNORECASE):
        names, auto = (found["names"] or "").split(), auto or bool(found["auto"])
        if not (names or found["auto"]):
            raise UsageError("--setup: astra-install needs the names of packages.")
        packages, text = packages + names, text[found.end() :]
    if any(re.fullmatch(_BUILT_IN, part) for part in re.split(_SEPARATOR, text)):
        raise UsageError(
            "--setup: `astra-install` and `auto` must come before other commands, "
            "as in 'astra-install postgresql && auto && make fixtures'."
        )
    return SetupRequest(tuple(packages), auto, text.strip())
