"""Reducing text to hashed word stems, one character each.

A file's words are then a short string that holds none of its text, and `in` searches it at the speed of C.
"""

import re
import zlib
from collections import Counter

from Stemmer import Stemmer  # type: ignore[import-not-found]

_MAX_TERMS = 2000
_PUNCTUATION_TO_SPACE = bytes(
    code if chr(code).isalnum() or code > 127 or code == ord("_") else 32 for code in range(256)
)
_PARTS = r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\d_A-Z]+"
_STOP_WORDS = (
    "a an and are as at be but by can def do does for from func has have if in is it its of on or please pub return"
    " self should so than that the their them then there these they this to was we were when which while will with"
)


class Vocabulary(dict[bytes, str]):
    """Maps an identifier to its hashed stems, and caches them because source repeats itself.

    Only one thread at a time may use it.
    """

    def __init__(self) -> None:
        self._stemmer = Stemmer("english", 0)
        self._stop_words = frozenset(_STOP_WORDS.split())

    def __missing__(self, identifier: bytes) -> str:
        if len(self) > 100_000:
            self.clear()
        terms = self[identifier] = "".join(map(term, self.stems(identifier))) if len(identifier) < 64 else ""
        return terms

    def stems(self, identifier: bytes) -> list[str]:
        """Stem each part of an identifier, and the whole: `readFiles` and `read_file` give read, file and readfil."""
        parts = [part.lower() for part in re.findall(_PARTS, identifier.decode(errors="replace"))]
        whole = ["".join(parts)] if len(parts) > 1 else []
        stems: list[str] = self._stemmer.stemWords(
            [w for w in parts + whole if len(w) > 1 and w not in self._stop_words]
        )
        return stems

    def terms(self, text: str) -> str:
        return "".join(map(self.__getitem__, identifiers(text)))

    def of_file(self, path: str, data: bytes) -> str:
        """Return a file's terms without repeats: those of its path, then the rest from the most frequent down."""
        counts = Counter("".join(map(self.__getitem__, data.translate(_PUNCTUATION_TO_SPACE).split())))
        frequent = sorted(counts, key=counts.__getitem__, reverse=True)[:_MAX_TERMS]
        return "".join(dict.fromkeys([*self.terms(path.rsplit(".", 1)[0]), *frequent]))


def identifiers(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_PUNCTUATION_TO_SPACE).split()


def term(stem: str) -> str:
    """Hash a stem to a single character."""
    return chr(0x10000 + zlib.crc32(stem.encode()) % 0x100000)
