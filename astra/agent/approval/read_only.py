"""Which simple commands only read. This is a security boundary: whatever it does not fully understand, it refuses."""

import re
from collections.abc import Sequence

from astra.agent.approval.read_options import FOR_EACH_FILE, HARMLESS, NO_OPERANDS, OPTIONS
from astra.agent.approval.shell import Word

STARTED_BY_HELPERS = {"cat", "head", "mkdir", "mkfifo", "printf", "rm"}
_VERSION = re.compile(r"(python[\d.]*|node|git|gcc|make|ruby|php) --version|node -v|python[\d.]* -V", re.ASCII)

# A bracket could hide a slash, which ends the expression in some versions of sed and not in others.
_REGEX = r"(?:[^/\\\[\n]|\\[^\n]|\[\^?+(?:[^/\\\[\]\n]|\[:[a-z]++:\])++\])*+"
_ADDRESS = rf"(?:\d++|\$|/{_REGEX}/)"
_SED_COMMAND = rf"(?:{_ADDRESS}(?:,\+?{_ADDRESS})?)?(?:[pdq=]|s/{_REGEX}/(?:[^/\\\n]|\\[^\n])*+/[gp]*+)"
_SED_SCRIPT = re.compile(rf"{_SED_COMMAND}(?:; ?{_SED_COMMAND})*+;?", re.ASCII)

_AWK_VALUE = r"""(?:NR|FNR|NF|FILENAME|\$(?:\d++|NF)|\d++|"[\w :.,=-]*+")"""
_AWK_TEST = rf"(?:{_AWK_VALUE} *+(?:[<>]=?|[=!]=) *+{_AWK_VALUE}|/{_REGEX}/)"
_AWK_PRINT = rf"\{{ *+print(?:[ ,]*+{_AWK_VALUE})*+ *+\}}"
_AWK_PROGRAM = re.compile(rf"(?:{_AWK_TEST}(?: *+(?:&&|\|\||,) *+{_AWK_TEST})*+)? *+(?:{_AWK_PRINT})?", re.ASCII)

_PRINTF_FORMAT = re.compile(r"(?!-\w)(?:[^%]|%%|%-?\d{0,3}s)*+")  # Both -v and %n would set a variable.
_XARGS = re.compile(r"xargs(?: -[0r]+| -n ?\d+| -I ?\{\})* (?P<program>\w+)(?: .*)?", re.DOTALL)
_CURL_OPTION = r"-[sSifIv]+|(?:-m|--max-time) \d+|-o /dev/null|-w (?:[\w:=]|\\n|%\{\w+\})+"
_OWN_SERVER = r"(?:http://)?(?:localhost|127\.0\.0\.1):\d+(?:/[\w./?&=%+,-]*)?"
_CURL = re.compile(rf"curl(?: (?:{_CURL_OPTION}))* {_OWN_SERVER}(?: (?:{_CURL_OPTION}))*", re.ASCII)


def programs_of(words: Sequence[Word]) -> set[str] | None:
    """Return the programs that a simple command starts, or None if it might do anything but read."""
    program, *rest = words
    name, line = program.written, " ".join(word.text for word in words)
    if name in HARMLESS:
        return {name}
    if name == "printf":
        return {name} if rest and rest[0].is_literal and _PRINTF_FORMAT.fullmatch(rest[0].text) else None
    if any(map(_may_become_an_option, rest)):
        return None
    if name == "xargs":
        found = _XARGS.fullmatch(" ".join(word.written for word in words))
        return {name, found["program"]} if found and found["program"] in FOR_EACH_FILE else None
    if name == "find":
        return _programs_of_find([word.text for word in rest])
    if name == "curl":
        is_plain = all(word.is_literal and " " not in word.text for word in rest)
        return {name} if is_plain and _CURL.fullmatch(line) else None
    if not (_VERSION.fullmatch(" ".join(word.written for word in words)) or _only_reads(words)):
        return None
    return {name, *STARTED_BY_HELPERS} if name.startswith("astra-") else {name}


def _only_reads(words: Sequence[Word]) -> bool:
    name, taken = _name([word.written for word in words])
    rest = words[taken:]
    operands = [word for word in rest if not word.text.startswith("-")]
    options = [word.text for word in rest if word.text.startswith("-")]
    if name == "awk":
        is_known = all(re.fullmatch("-F.", option) for option in options)
        return is_known and bool(operands) and _is_script(operands[0], _AWK_PROGRAM)
    if name not in OPTIONS or not all(re.fullmatch(OPTIONS[name], option) for option in options):
        return False
    if name == "sed":
        return _only_prints(rest)
    if name in ("[", "test"):
        return all(word.is_literal for word in rest)
    return not (name in NO_OPERANDS and (operands or "--" in options))


def _name(written: Sequence[str]) -> tuple[str, int]:
    """Return a program's name, with its verb if it has one, and the number of words up to its arguments."""
    match written:
        case ["astra-terminal", "--wait", seconds, verb, *_] if re.fullmatch(r"[\d.]+", seconds):
            return f"astra-terminal {verb}", 4
        case ["git", "--no-pager", *rest]:
            name, taken = _name(["git", *rest[:4]])
            return name, taken + 1
        case ["git", "-C", "/workspace" | ".", verb, *_]:
            return f"git {verb}", 4
        case ["git", "stash", "list", *_]:
            return "git stash list", 3
        case ["git" | "astra-terminal" | "command" as program, verb, *_]:
            return f"{program} {verb}", 2
    return written[0], 1


def _only_prints(arguments: Sequence[Word]) -> bool:
    """The scripts of sed follow each `-e`. Without one, the first operand is the script."""
    flags = [at for at, word in enumerate(arguments) if word.text.startswith("-") and "e" in word.text]
    if any(arguments[at].text not in ("-e", "-ne") or at + 1 == len(arguments) for at in flags):
        return False
    scripts = [arguments[at + 1] for at in flags] + [word for word in arguments if not word.text.startswith("-")][:1]
    return bool(scripts) and all(_is_script(script, _SED_SCRIPT) for script in scripts)


def _programs_of_find(arguments: Sequence[str]) -> set[str] | None:
    programs, words = {"find"}, iter(arguments)
    for word in words:
        if word == "-exec":
            programs.add(started := next(words, ""))
            if started not in FOR_EACH_FILE or not any(later in (";", "+") for later in words):
                return None
        elif word.startswith("-") and not re.fullmatch(OPTIONS["find"], word):
            return None
    return programs


def _is_script(word: Word, pattern: re.Pattern[str]) -> bool:
    return word.is_literal and bool(pattern.fullmatch(word.text))


def _may_become_an_option(word: Word) -> bool:
    return word.has_variable or (word.is_pattern and not re.match(r"[\w./]", word.written))
