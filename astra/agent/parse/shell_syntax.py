"""Just enough of the shell's grammar to tell whether a line is code, or data inside a heredoc or a quote."""

import re

_HEREDOC = r"""<<(?P<tabs>-?)[ \t]*(?P<word>(?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
_IN_CODE = re.compile(rf"""\\.|<<<|{_HEREDOC}|(?<![^\s;&|(])#.*|\$'|\$?\(\(|\$\{{|['"()]""")
_INSIDE = {
    "'": re.compile(r"'"),
    "$'": re.compile(r"\\.|'"),
    '"': re.compile(r'\\.|\$\(\(?|"'),
    "${": re.compile(r"""\\.|\$\{|["}]"""),
    "((": re.compile(r"[()]"),
    "(": _IN_CODE,
}
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "${": "}", "((": ")", "(": ")"}


class ShellText:
    """Follows the quotes and here-documents of a script that is fed to it line by line."""

    def __init__(self) -> None:
        self._open: list[str] = []
        self._heredocs: list[tuple[str, bool]] = []

    @property
    def in_data(self) -> bool:
        return bool(self._heredocs) or self._innermost in ("'", "$'", '"')

    @property
    def _innermost(self) -> str:
        return self._open[-1] if self._open else "("

    def feed(self, line: str) -> None:
        if self._heredocs:
            delimiter, strips_tabs = self._heredocs[0]
            if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                del self._heredocs[0]
            return
        position = 0
        while token := _INSIDE[self._innermost].search(line, position):
            position = token.end()
            if token.lastgroup == "word":
                self._heredocs.append((re.sub(r"""['"\\]""", "", token["word"]), bool(token["tabs"])))
            else:
                self._nest(token[0])

    def _nest(self, token: str) -> None:
        if token == _CLOSERS[self._innermost]:
            del self._open[-1:]
        elif token in ("((", "$(("):
            self._open += ["((", "(("]
        elif token in ("(", "$("):
            self._open.append("((" if self._innermost == "((" else "(")
        elif token in _CLOSERS:
            self._open.append(token)
