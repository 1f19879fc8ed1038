"""Finds and redacts the secret values that astra knows of, so that no export holds them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from astra.base.redaction import Redactor
from astra.errors import UsageError
from astra.models import keys
from astra.models.extras import all_credentials
from astra.models.providers import PROVIDERS

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export +)?(\w{1,80}) *= *(?:"([^"\n]*)"|'([^'\n]*)'|(\S*))""", re.MULTILINE)
_MIN_SEARCH_LENGTH = 12
"""Files are not searched for a shorter value, since one such as `production` occurs in many by chance."""


class Secrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._to_redact = dict(values)
        self._to_search = {
            os.fsencode(value): name for name, value in values.items() if len(value) >= _MIN_SEARCH_LENGTH
        }
        self._overlap = max(map(len, self._to_search), default=0)

    def add_env_file(self, env_file: bytes) -> None:
        """Redact the values of this `.env` file too, since an action may have printed them."""
        for name, *forms in _ASSIGNMENT.findall(env_file.decode("utf-8-sig", "replace"))[:1000]:
            while self._to_redact.setdefault(name, "".join(forms)) != "".join(forms):
                name += "'"

    def redactor(self, *, env_files: bool = True) -> Redactor:
        """Return a redactor for every known value. Without `env_files`, it covers only those that are searched for."""
        return Redactor(self._to_redact if env_files else {name: os.fsdecode(v) for v, name in self._to_search.items()})

    def found_in(self, pieces: Iterable[bytes]) -> str | None:
        """Return the name of a secret that the data holds, if it holds one."""
        return next((name for _, name in self._search(pieces) if name), None) if self._to_search else None

    def refuse_if_found(self, part: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Pass the pieces of a bundle's member through, and raise as soon as one holds a secret."""
        for piece, name in self._search(pieces):
            if name:
                raise UsageError(f"Nothing was written: {part} holds the value of {name}. Export without --with-image.")
            yield piece

    def _search(self, pieces: Iterable[bytes]) -> Iterator[tuple[bytes, str | None]]:
        """Yield each piece with the name of any secret in it, including one that began in an earlier piece."""
        tail = b""
        for piece in pieces:
            data = tail + piece
            yield piece, next((name for value, name in self._to_search.items() if value in data), None)
            tail = data[-self._overlap :] if self._overlap else b""


def api_keys() -> dict[str, str]:
    """Collect the API keys in the environment and the key store, each under a name that a message can show."""
    endings = (
        "_API_KEY",
        "_AUTH_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        *(provider.key_variable for provider in PROVIDERS.values()),
    )
    found = {name: value for name, value in os.environ.items() if name.endswith(endings)} | all_credentials()
    for number, address in enumerate(keys.addresses(), 1):
        with suppress(UsageError):  # The keychain may be locked.
            found[f"stored key {number}"] = keys.load(address) or ""
    return found
