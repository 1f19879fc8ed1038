"""Reading the value of `--setup`."""

import re
from dataclasses import dataclass

from astra.errors import UsageError

_BREAK = r"&&|[;\n]"
_OURS = r"\s*(?:(?P<auto>auto)|astra-install(?P<names>[ \t][^&;\n]*)?)[ \t\r]*"


@dataclass(frozen=True)
class SetupRequest:
    """The parts run in this order."""

    packages: tuple[str, ...] = ()
    auto: bool = False
    command: str = ""


def parse(text: str) -> SetupRequest:
    """`astra-install NAME...` and `auto` may come first, each ended by `&&`, `;` or a new line. The rest is shell."""
    packages: list[str] = []
    auto = False
    while found := re.match(rf"{_OURS}(?:{_BREAK}|\Z)", text, re.IGNORECASE):
        names, auto = (found["names"] or "").split(), auto or bool(found["auto"])
        if not (names or found["auto"]):
            raise UsageError("--setup: astra-install needs the names of packages.")
        packages, text = packages + names, text[found.end() :]
    if any(re.fullmatch(_OURS, part) for part in re.split(_BREAK, text)):
        raise UsageError(
            "--setup: `astra-install` and `auto` must come before other commands, "
            "as in 'astra-install postgresql && auto && make fixtures'."
        )
    return SetupRequest(tuple(packages), auto, text.strip())
