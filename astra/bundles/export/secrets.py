"""The secrets that astra knows of at export, and keeping them out of what it writes."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from astra.base.redaction import Redactor
from astra.errors import UsageError

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export +)?(\w{1,80}) *= *(?:"([^"\n]*)"|'([^'\n]*)'|(\S*))""", re.MULTILINE)
_MIN_SEARCH_LENGTH = 12
"""A shorter value, such as `production`, is in many files that have nothing to do with it."""


class Secrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._to_redact = dict(values)
        self._to_search = {
            os.fsencode(value): name for name, value in values.items() if len(value) >= _MIN_SEARCH_LENGTH
        }
        self._overlap = max(map(len, self._to_search), default=0)

    def add_env_file(self, env_file: bytes) -> None:
        """An action may have printed a `.env` file that it could see."""
        for name, *forms in _ASSIGNMENT.findall(env_file.decode("utf-8-sig", "replace"))[:1000]:
            while self._to_redact.setdefault(name, "".join(forms)) != "".join(forms):
                name += "'"

    def redactor(self, *, env_files: bool = True) -> Redactor:
        return Redactor(self._to_redact if env_files else {name: os.fsdecode(v) for v, name in self._to_search.items()})

    def found_in(self, pieces: Iterable[bytes]) -> str | None:
        """The name of a secret that the data holds."""
        return next((name for _, name in self._search(pieces) if name), None) if self._to_search else None

    def refuse_if_found(self, part: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece, name in self._search(pieces):
            if name:
                raise UsageError(f"Nothing was written: {part} holds the value of {name}. Export without --with-image.")
            yield piece

    def _search(self, pieces: Iterable[bytes]) -> Iterator[tuple[bytes, str | None]]:
        tail = b""
        for piece in pieces:
            data = tail + piece
            yield piece, next((name for value, name in self._to_search.items() if value in data), None)
            tail = data[-self._overlap :] if self._overlap else b""
