"""Untrusted text for an editor, which draws Markdown and cannot take back what it has been sent."""

import re
import string

from astra.agent.parse.blocks import SHELL_TAGS
from astra.base.text import visible

_FENCE = re.compile(r"(?P<fence>`{3,}(?=[^`]*$)|~{3,})[ \t]*(?P<tag>[^ \t]*)")
_FETCHING_TAGS = "img|image|svg|video|audio|source|picture|iframe|object|embed|link|style"
_ACTIVE = re.compile(rf"(?im)(!(?=\[)|<(?={_FETCHING_TAGS})|^[ \t]*<)")
_IN_A_WORD = string.ascii_letters + string.digits + string.punctuation


def code(text: str, language: str = "") -> str:
    """Put text into a fenced block that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = visible(text.replace("\r\n", "\n")).removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def inert(text: str) -> str:
    """Break each image, and each block of HTML, with a space of no width.

    An editor would fetch an image from any address, with whatever the model has put into that.
    """
    return _ACTIVE.sub("\\1\u200b", visible(text.replace("\r\n", "\n")))


class Prose:
    """Makes a text inert as it grows, except in its blocks of code, which people copy."""

    def __init__(self) -> None:
        self._line = self._fence = ""
        self._is_plain = True
        """Whether every fence has stood at the margin. An indented one may also be ended by the end of its list."""

    def add(self, text: str) -> str:
        """The text must end at the end of a word."""
        return "".join(map(self._add_to_line, re.findall(r"[^\n]*\n|[^\n]+", text.replace("\r\n", "\n"))))

    def end(self) -> str:
        """Return what closes an open block, which would otherwise take in the next message."""
        return self.add("\n") + self.add(f"{self._fence}\n\n" if self._fence else "\n")

    def _add_to_line(self, piece: str) -> str:
        shown = visible(piece) if self._fence and self._is_plain else inert(piece)
        self._line += piece
        if piece.endswith("\n"):
            line, self._line = self._line, ""
            if found := _FENCE.match(line.strip(" \t\n")):
                self._is_plain &= line.startswith(found["fence"])
                if not self._fence:
                    self._fence = found["fence"]
                elif found["fence"].startswith(self._fence) and not found["tag"]:
                    self._fence = ""
        return shown


class ReplyStream:
    """Passes on a reply's words as they come, up to where its action or its plan may begin."""

    def __init__(self) -> None:
        self._sent: list[str] = []
        self._held = ""
        self._is_in_block = self._has_stopped = False

    def add(self, text: str, *, is_all_prose: bool) -> str:
        """Return the part of the reply that has become safe to show."""
        if self._has_stopped:
            return ""
        self._held += text if self._held or self._sent else text.lstrip()
        end = whole_words(self._held) if is_all_prose else self._safe_length()
        ready = self._held[:end].rstrip()
        self._held = self._held[len(ready) :]
        self._sent += [ready] if ready else []
        return ready

    def rest_of(self, prose: str) -> str:
        """Return what is still to be shown of the whole reply's prose."""
        sent, prose = "".join(self._sent), prose.strip()
        if prose.startswith(sent):
            return prose[len(sent) :]
        return "" if prose in sent else f"\n\n{prose}"

    def _safe_length(self) -> int:
        for line in re.finditer(r"(?m)^[ \t]*([`~{].*)", self._held):
            if line.start() == 0 and self._sent:  # This is the middle of a line.
                continue
            if line.end() == len(self._held):
                return line.start()
            if fence := _FENCE.match(line[1].rstrip()):
                self._is_in_block = not self._is_in_block
                self._has_stopped = self._is_in_block and fence["tag"].lower() in (*SHELL_TAGS, "json")
            else:
                self._has_stopped = line[1].startswith("{") and not self._is_in_block
            if self._has_stopped:
                return line.start()
        return whole_words(self._held)


def whole_words(text: str) -> int:
    """Return the length of the text without its last word, which may be the start of a path or of an image."""
    return len(text.rstrip(_IN_A_WORD))
