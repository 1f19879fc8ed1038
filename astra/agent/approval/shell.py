"""Splitting a command line into simple commands.

This is a security boundary. It takes only syntax that means the same in bash, dash and BusyBox, and refuses the rest.
"""

import re
from dataclasses import dataclass, field

_MAX_TOKENS = 2000
_VARIABLE = r"\$(?:[A-Za-z_]\w*+|\{[A-Za-z_]\w*+\}|\?)"
_BRACES = r"\{[\w./*-]*+(?:,[\w./*-]*+)++\}"
_SINGLE = r"'[^']*+'"
_DOUBLE = rf'''"(?:[^"$`\\]|\\[^\n]|\$(?=["|)\\/ ])|{_VARIABLE})*+"'''
_PIECE = rf"[\w./:,=+@%^~*?!\[\]\x80-\U0010ffff-]|\{{\w*+\}}|{_BRACES}|{_VARIABLE}|\\[^\w\n]|{_SINGLE}|{_DOUBLE}"
_END = r"(?=[ \t\n;|&]|\Z)"
# The quotes are what keeps the shell from expanding a here-document.
_HEREDOC = r"""<< ?(?P<quote>['"])(?P<end>\w++)(?P=quote)"""
_TOKEN = re.compile(
    "|".join(
        [
            r"[ \t]++(?:\\\n)?|#[^\n]*+",
            # In dash, `&>` ends a command, so any word after it would be the next one.
            rf"(?P<quiet>(?:(?:[12]?>>?|<) ?/dev/null|[12]?>&[12]){_END}|&> ?/dev/null(?= *+(?:[\n;|&]|\Z)))",
            r"(?P<joint>&&|\|\||[|;\n])",
            _HEREDOC + _END,
            rf"(?:(?P<redirect>>>|>|<) ?)?(?P<word>(?:{_PIECE})++){_END}",
        ]
    ),
    re.ASCII,
)
_MESSAGE = re.compile(rf'"\$\(cat {_HEREDOC}\n', re.ASCII)
"""This is how models write a commit message. It is the only substitution that is taken, as it stands for plain text."""
_MESSAGE_END = re.compile(rf' *+\)"{_END}')
_QUOTING = re.compile(rf"\\.|{_SINGLE}|{_DOUBLE}", re.ASCII)


class _UnknownSyntaxError(Exception):
    pass


@dataclass(frozen=True)
class Word:
    written: str
    text: str
    """The word without its quotes, which is what the program gets if the word is literal."""
    is_pattern: bool = False
    """It has a glob, braces or a tilde. If it starts with a plain character, so does each word that it becomes."""
    has_variable: bool = False

    @property
    def is_literal(self) -> bool:
        return not (self.is_pattern or self.has_variable)


@dataclass
class Part:
    """A simple command. A keyword such as `do` counts as one of its words."""

    joint: str = "\n"
    """What joins it to the part before."""
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)
    """The redirections to and from files, such as `>>` and its target."""
    is_quiet: bool = False
    """It also has a redirection that touches no file, such as `2>&1` or `>/dev/null`."""
    heredoc: str | None = None


def split(command: str) -> list[Part] | None:
    """Return the simple commands of a command line, or None if it has any syntax that is not known here."""
    try:
        return None if "\0" in command else _Splitter(command + "\n").parts() or None
    except _UnknownSyntaxError:
        return None


class _Splitter:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._parts = [Part()]
        self._waiting: tuple[Part, str] | None = None
        """A part whose here-document starts on the next line, and the word that ends it."""

    def parts(self) -> list[Part]:
        for _ in range(_MAX_TOKENS):
            if self._at == len(self._text):
                _require(self._parts[-1] in (Part("\n"), Part(";")) and not self._waiting)
                return self._parts[:-1]
            if opening := _MESSAGE.match(self._text, self._at):
                self._take_message(opening)
            else:
                self._take_token()
        raise _UnknownSyntaxError

    def _take_token(self) -> None:
        token, part = _TOKEN.match(self._text, self._at), self._parts[-1]
        if not (token and token[0].replace("\n", "").replace("\t", "").isprintable()):
            raise _UnknownSyntaxError
        self._at = token.end()
        if token["joint"]:
            self._end_part(token["joint"])
        elif token["end"]:
            _require(not self._waiting)
            self._waiting = part, token["end"]
        elif token["redirect"]:
            part.redirects.append((token["redirect"], _word(token["word"])))
        elif token["word"]:
            part.words.append(_word(token["word"]))
        elif token["quiet"]:
            part.is_quiet = True

    def _end_part(self, joint: str) -> None:
        if joint == "\n" and self._waiting:
            (owner, end), self._waiting = self._waiting, None
            owner.heredoc = self._take_heredoc(end)
        if (part := self._parts[-1]).words:
            self._parts.append(Part(joint))
        else:
            _require(joint == "\n" and part == Part(part.joint))

    def _take_heredoc(self, end: str) -> str:
        stop = self._text.find(f"\n{end}\n", self._at - 1)
        _require(stop >= 0)
        body, self._at = self._text[self._at : stop + 1], stop + len(end) + 2
        # Shells use some bytes as marks of their own, and drop them from a line before they compare it.
        _require(end not in re.sub(r"[^ -~\n]", "", body).split("\n"))
        return body

    def _take_message(self, opening: re.Match[str]) -> None:
        self._at, end = opening.end(), opening["end"]
        body = self._take_heredoc(end)
        # Inside a substitution, bash also ends the text at a line such as `EOF)`.
        could_end_early = re.search(rf"(?m)^\W*{end}|\\$", body) or not body.replace("\n", "").isprintable()
        if self._waiting or could_end_early or not (closing := _MESSAGE_END.match(self._text, self._at)):
            raise _UnknownSyntaxError
        self._at = closing.end()
        self._parts[-1].words.append(Word(self._text[opening.start() : self._at], body.rstrip("\n")))


def _word(written: str) -> Word:
    bare = _QUOTING.sub("_", written)
    _require(len(re.findall(_BRACES, bare)) <= 3)  # Each pair of braces multiplies the words.
    in_double_quotes = (re.sub(r"\\.", "_", found) for found in _QUOTING.findall(written) if found[0] == '"')
    return Word(
        written,
        _QUOTING.sub(_unquoted, written),
        is_pattern=bool(re.search(rf"[*?]|\[.|{_BRACES}|(?:^|[=:])~", bare)),
        has_variable=any(re.search(_VARIABLE, text) for text in (bare, *in_double_quotes)),
    )


def _unquoted(found: re.Match[str]) -> str:
    mark, rest = found[0][0], found[0][1:]
    return rest if mark == "\\" else rest[:-1] if mark == "'" else re.sub(r'\\([$`"\\])', r"\1", rest[:-1])


def _require(condition: bool) -> None:
    if not condition:
        raise _UnknownSyntaxError
