"""Keeping known secrets out of messages, logs and the terminal."""

import os
import re
from collections.abc import Callable, Mapping

SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|PRIVATE|_PWD|_PAT$|DSN", re.IGNORECASE)
_SHORTEST_SECRET = 8
"""Shorter values, such as `1` or `true`, are not redacted, because they also occur in ordinary text."""

_remembered: set[str] = set()


def remember(*secrets: str) -> None:
    """Keep these out of the debug log, for the rest of the process."""
    _remembered.update(secrets)


def remembered() -> frozenset[str]:
    return frozenset(_remembered)


class Redactor:
    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        """Each value of `secrets` is replaced by `[redacted NAME]`, where NAME is its key."""
        remember(*(secrets or {}).values())
        named = {value: name for name, value in (secrets or {}).items() if len(value) >= _SHORTEST_SECRET}
        self._placeholders = {os.fsencode(value): f"[redacted {name}]".encode() for value, name in named.items()}
        longest_first = sorted(self._placeholders, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))

    def __call__(self, text: str) -> str:
        return self._redact(text.encode(errors="replace")).decode(errors="replace")

    def stream(self) -> Callable[[bytes, bool], bytes]:
        """Return a function that redacts output piece by piece, given each piece and whether it is the last.

        It holds back any ending that may be the start of a secret.
        """
        held = b""

        def redact_piece(piece: bytes, last: bool) -> bytes:
            nonlocal held
            data = held + piece
            cut = len(data) if last else self._safe_length(data)
            held = data[cut:]
            return self._redact(data[:cut])

        return redact_piece

    def _redact(self, data: bytes) -> bytes:
        if not any(secret in data for secret in self._placeholders):
            return data
        return self._pattern.sub(lambda found: self._placeholders[found[0]], data)

    def _safe_length(self, data: bytes) -> int:
        """Return how many leading bytes can be released without cutting a possible secret in two."""
        cut = len(data)
        for secret in self._placeholders:
            starts = range(max(0, len(data) - len(secret) + 1), cut)
            cut = next((at for at in starts if data[at] == secret[0] and secret.startswith(data[at:])), cut)
        if cut < len(data):  # The cut must not fall inside a complete secret either.
            cut = next(
                (found.start() for found in self._pattern.finditer(data) if found.start() < cut < found.end()), cut
            )
        return cut
