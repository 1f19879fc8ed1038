"""Which commands only read. This is a security boundary: whatever it does not fully understand, it refuses."""

import re
import shlex
from collections.abc import Sequence

_MAX_LENGTH = 4000
# No expansion but a glob, so a word means the same here as in any shell. In double quotes, `$` may only come last.
_PIECE = r"""[\w./:,=+@%^~*?-]|'[^']*+'|"(?:[^"$`\\]|\\[^"$`\\\n])*+\$?"|\\[()]"""
_TOKEN = re.compile(rf"(?P<joint>&&|\|\||[|;\n])|(?P<word>(?:{_PIECE})++|(?<= )!(?= ))|[ \t]++", re.ASCII)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def _options(letters: str, numbered: str = "", names: str = "") -> str:
    """Build the pattern of a program's allowed options.

    `letters` may be run together, and may end with one of `numbered` and its number. `names` are whole options.
    """
    number = rf"|-[{letters}]*[{numbered}]\d*" if numbered else ""
    return "|".join([f"--|-[{letters}]+{number}", *names.split()])


_SEARCH = "--(ignore-case|line-number|count|fixed-strings|word-regexp|invert-match|files-with-matches) --color=never"
_REVISIONS = _options(
    "pswuMRiE",
    "nUSGL",
    r"-\d+ --(no-color|oneline|graph|all|decorate|reverse|follow|first-parent|merges|no-merges|cached|staged) "
    "--(stat|shortstat|numstat|summary|name-only|name-status|no-patch|check|word-diff) "
    # A format may hold only these placeholders: %G would have gpg check a signature.
    "--(author|grep|since|until|max-count|date|diff-filter|unified|format|pretty)=([^%]|%[BHabcdhns])*",
)
_OPTIONS = {
    "astra-terminal read": "--wait",
    "astra-terminal stop": "--wait",
    "astra-view": "",
    "cat": _options("AbEnsTv"),
    "cd": "",
    "cut": _options("s", "bcf", r"-d.? -[bcf][\d,-]+"),
    "diff": _options("Nbiqruw", "U"),
    "du": _options("achks", "d", r"--max-depth=\d+"),
    "echo": _options("ne"),
    "find": r"-\d+[kMG]?|-(i?name|i?path|i?regex|type|m(ax|in)depth|size|empty|newer|mtime|mmin|prune|print|not|or?|a)",
    "grep": _options("EFHILPRabcefhilnoqrsvwx", "ABCm", f"{_SEARCH} --(include|exclude|exclude-dir)=.*"),
    "head": _options("qv", "cn", r"-\d+"),
    "ls": _options("1AFRSadhilprst", names="--color=never"),
    "nl": "-b[at]?",
    "pwd": "",
    "rg": _options(
        "FHINPSUcegilnostuvwx", "ABCm", f"{_SEARCH} --(files|hidden|no-heading|no-ignore) --(glob|type|max-count)(=.*)?"
    ),
    "sed": "-n",
    "sort": _options("Vbfhnru", names=r"-k[\d,.nr]* -t.?"),
    "stat": _options("Lc"),
    "tail": _options("qv", "cn", r"-\d+ -n\+\d+"),
    "tr": _options("cds"),
    "uniq": _options("cdiu"),
    "wc": _options("Lclmw"),
    "git blame": _options("esw", names=r"-L[\d,+]*"),
    "git branch": _options("arv", names="--(show-current|all|list)"),
    "git diff": _REVISIONS,
    "git grep": _options("EFIPcehilnvw", "ABC", _SEARCH),
    "git log": _REVISIONS,
    "git ls-files": _options("cdmos", names="--(others|exclude-standard)"),
    "git rev-parse": "--(short|abbrev-ref|show-toplevel)",
    "git show": _REVISIONS,
    "git status": _options("bs", names="--(short|branch|porcelain)"),
}
"""Each word that starts with a dash must match, wherever it stands. So it does not matter which take a value."""
_HARMLESS = {"cat", "echo", "grep", "head", "ls", "nl", "tail", "wc"}
"""No option makes these write or run anything, so a glob may turn up a file whose name looks like one."""
_NO_OPERANDS = {"uniq", "git branch"}
"""An operand of these would name an output file or a new branch. After `--`, every word is an operand."""
_ADDRESS = r"(\d+|\$|/[\w ^$.*:=()<>-]+/)"
_PRINT_LINES = rf"{_ADDRESS}(,\+?{_ADDRESS})?p"


def programs_of(command: str) -> set[str] | None:
    """Return the programs that a read-only command starts, or None if it might do anything but read."""
    commands = _split(command)
    if not commands or not all(map(_only_reads, commands)):
        return None
    programs = {words[0] for words in commands}
    # Only the workspace's own repository is vetted, and any other folder could pass for one.
    if "git" in programs and any(words[0] == "cd" and words[1:] != ["/workspace"] for words in commands):
        return None
    return programs


def _split(command: str) -> list[list[str]] | None:
    """Split a command line into simple commands, whose words keep their quotes. Return None for any other syntax."""
    if len(command) > _MAX_LENGTH or not command.replace("\n", "").replace("\t", "").isprintable():
        return None
    commands: list[list[str]] = [[]]
    text, at = command.strip(" \t\n"), 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            return None
        if token["joint"]:
            commands.append([])
        elif token["word"]:
            commands[-1].append(token["word"])
        at = token.end()
    return commands if all(commands) else None


def _only_reads(written: Sequence[str]) -> bool:
    program, *rest = written
    match written:
        case ["astra-terminal", "--wait", seconds, verb, *rest] if re.fullmatch(r"[\d.]+", seconds):
            program = f"{program} {verb}"
        case ["git", "--no-pager", verb, *rest] | ["git" | "astra-terminal", verb, *rest]:
            program = f"{program} {verb}"
    if program not in _OPTIONS or (program not in _HARMLESS and any(map(_may_become_an_option, rest))):
        return False
    words = [shlex.split(word)[0] for word in rest]
    operands = [word for word in words if not word.startswith("-")]
    if not all(re.fullmatch(_OPTIONS[program], word) for word in words if word.startswith("-")):
        return False
    if program == "sed":
        return bool(operands) and words[:2] == ["-n", operands[0]] and _only_prints(rest[1], operands[0])
    return not (program in _NO_OPERANDS and (operands or "--" in words))


def _may_become_an_option(written: str) -> bool:
    """A glob is safe only behind a plain first character, which every name that it finds then has too."""
    return _is_glob(written) and not re.match(r"[\w./]", written)


def _is_glob(written: str) -> bool:
    return bool(re.search("[*?]", _QUOTED.sub("", written)))


def _only_prints(written: str, script: str) -> bool:
    return not _is_glob(written) and bool(re.fullmatch(rf"{_PRINT_LINES}(; ?{_PRINT_LINES})*", script, re.ASCII))
