"""Rules, each of which allows the commands that start with some words, and the rule to offer for a command."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from astra.agent.approval.questions import EXACTLY

_TOOLS = {
    *("ava", "bats", "biome", "black", "ctest", "eslint", "flake8", "gofmt", "http.server", "isort", "jest"),
    *("mocha", "mypy", "phpstan", "phpunit", "prettier", "py_compile", "pylint", "pyright", "pytest", "rspec"),
    *("rubocop", "ruff", "shellcheck", "stylelint", "tox", "tsc", "unittest", "uvicorn", "vite", "vitest"),
}
"""Each of these does one job, so its name is the rule."""
_VERBS = {
    "npm pnpm yarn bun": "test start build dev lint typecheck format install ci add ls outdated",
    "git": "add commit status diff log show blame switch checkout restore merge mv rm tag branch stash",
    "cargo": "build check test clippy fmt run bench doc nextest",
    "go": "build test vet fmt run mod",
    "pip pip3 uv poetry pdm bundle composer": "install sync add lock list show test",
    "mvn mvnw gradle gradlew dotnet mix swift deno meson": "test build compile check verify package lint format",
    "manage.py django-admin flask rails artisan": "test check migrate makemigrations runserver run server routes",
    "next playwright": "dev build lint test",
    "cmake": "--build",
    "node": "--test --check",
}
"""The rule for one of these programs has its verb, too. Those verbs that run any command are left out."""
_TASK_RUNNERS = ("just", "task", "rake", "invoke", "ninja", "bazel")
"""The rule for one of these has the task's name, too."""
_RUNNERS = re.compile(r"npx|bunx|(uv|poetry|pdm|pipenv) run|(bundle|pnpm|npm) exec|python[\d.]* -m")
_INTERPRETERS = re.compile(r"python[\d.]*|node|deno|bun|ruby|php|perl|[a-z]{0,2}sh|env|sudo|xargs")
_SCRIPT = re.compile(
    r"(?!.*\.\./)([\w.][\w./-]*\.(py|[cm]?js|ts|rb|php|pl|sh)|(\./|(\./)?(bin|scripts?|tools)/)\w[\w-]*)", re.ASCII
)
_NAME = re.compile(r"\w[\w:.-]*", re.ASCII)
_NAMES_A_PROGRAM = re.compile(
    r"exec(:.*)?|(.*=)?data:.*|--?(exec|toolexec|vettool|ldflags|ev(al?)?|call|scr[a-z-]*shell|shell|node-options"
    r"|ext-diff|init-hook|wrap(per)?|test-command|basetemp)(=.*)?",
    re.DOTALL,
)
_LOOKS_LIKE_CODE = re.compile(r""".*(\w\( *['"]|\$\(|`).*""", re.DOTALL)
_ALSO_FOR = {
    "make": re.compile(r".*=.*|-[a-zA-Z]*[CEf].*|--(?!jobs|keep-going|silent|no-print-directory).*", re.DOTALL),
    "cmake": re.compile("--"),
    "git": re.compile(r"--output(=.*)?", re.DOTALL),
    "cargo": re.compile(r"--config(=.*)?|-Z.*", re.DOTALL),
    "dotnet": re.compile(r"(--?|/)p(roperty)?([:=].*)?", re.DOTALL | re.IGNORECASE),
    "tox": re.compile(r"-[a-z]*x.*|--ov.*|e", re.DOTALL),
    # These paste their arguments into a shell script.
    **dict.fromkeys(_TASK_RUNNERS, re.compile(r"-.*|.*[^\w./:,@+-].*", re.DOTALL)),
}
_MAX_EXACT_WORDS = 6
_GETS_NO_RULE = re.compile(
    # These change what the rest of the command line means.
    r"alias|builtin|case|cd|command|coproc|declare|enable|eval|exec|export|for|function|getopts|hash|let|local|mapfile"
    r"|popd|printf|pushd|read|readarray|readonly|select|set|shopt|source|test|trap|typeset|umask|unset|until|while"
    # These only start another command, or make one change to the files.
    r"|astra-.*|nice|nohup|setsid|time|timeout|watch|awk|chmod|chown|cp|find|ln|mkdir|mv|rm|rmdir|sed|tee|touch"
)


def rule_for(words: Sequence[str]) -> str | None:
    """Return the rule to offer for a command. An unknown program may run its arguments, so its rule takes no others."""
    if length := _length(words):
        rule = shlex.join(words[:length])
    elif 0 < len(words) <= _MAX_EXACT_WORDS and _is_unknown(words[0]):
        rule = shlex.join(words) + EXACTLY
    else:
        return None
    return rule if allows(rule, words) else None


def allows(rule: str, words: Sequence[str]) -> bool:
    """Say whether a command starts with a rule's words, and has no known way to name another program after them."""
    start, words = _usual(rule.removesuffix(EXACTLY).split()), _usual(words)
    if not start or words[: len(start)] != start:
        return False
    rest, programs = words[len(start) :], [*map(posixpath.basename, start)]
    if rule.endswith(EXACTLY):
        return not rest
    refused = [_NAMES_A_PROGRAM, *(pattern for name, pattern in _ALSO_FOR.items() if name in programs)]
    refused += [] if programs[0] == "git" else [_LOOKS_LIKE_CODE]  # A commit's message may quote code.
    return not any(pattern.fullmatch(word) for pattern in refused for word in rest)


def _is_unknown(path: str) -> bool:
    program = posixpath.basename(path)
    is_known = _verbs(program) or any(kind.fullmatch(program) for kind in (_RUNNERS, _INTERPRETERS, _GETS_NO_RULE))
    return bool(_NAME.fullmatch(program)) and "=" not in path and not is_known


def _verbs(program: str) -> list[str]:
    return next((verbs.split() for names, verbs in _VERBS.items() if program in names.split()), [])


def _usual(words: Sequence[str]) -> list[str]:
    """Spell alike what people take for one command, so that the rule for a model's tests fits the check too."""
    match list(words):
        case ["python" | "python3", "-m", "pytest", *rest]:
            return ["pytest", *rest]
        case ["python3", *rest]:
            return ["python", *rest]
        case ["npm" | "pnpm" | "yarn" as manager, "run", "test", *rest]:
            return [manager, "test", *rest]
    return list(words)


def _length(words: Sequence[str]) -> int:
    """Count the words that say what a command does, or return 0 if they are not known."""
    first, second, third, *_ = [*words, "", "", ""]
    program = posixpath.basename(first)
    for count, runner in ((1, program), (2, f"{program} {second}")):
        if _RUNNERS.fullmatch(runner):
            return count + inner if (inner := _length(words[count:][:6])) else 0
    verbs = _verbs(program)
    if program in _TOOLS:
        return 1
    if second in verbs or (program in _TASK_RUNNERS and _NAME.fullmatch(second)):
        return 2
    if program in ("npm", "pnpm", "yarn", "bun") and second == "run":
        return 3 if _NAME.fullmatch(third) and not _INTERPRETERS.fullmatch(third) else 0
    if program == "make":
        return 2 if _NAME.fullmatch(second) else 1
    if _INTERPRETERS.fullmatch(program) and program not in ("env", "sudo", "xargs", "ssh"):
        return 1 + inner if (_SCRIPT.fullmatch(second) or second == "artisan") and (inner := _length(words[1:])) else 0
    return 1 if _SCRIPT.fullmatch(first) and not verbs else 0
