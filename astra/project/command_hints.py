"""A rough reading of a shell command, for hints such as which folders it names. Never base safety on it."""

import posixpath
import re

_MAX_TEXT = 8000
_HERE_DOCUMENT = r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_]\w*)"""
_TOKEN = r"""#[^\n]*|(\|\||\|&?\s*|(?<![<>])&(?!>)|[;()\n])|((?:"[^"]*"|'[^']*'|[^\s;&|()<>'"])+)"""
_WRAPPERS = r"(?:(?:\w+=\S*|env|time|exec|timeout \S+|(?:uv|poetry|pdm|pipenv) run|bundle exec|npx|then|do|if) )*"
_PYTHON = r"python[\d.]* (?:-[WX] \S+ |-[WX]\S+ |-[bBdEIOPqsSuv]+ )*"
_MODULE = rf"{_PYTHON}-\w?m "
_RUNNERS = {
    "node": r"(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run| run-script)? (?:t|test\S*|typecheck)"
    r"|jest|vitest|mocha|node --test",
    "pytest": rf"(?:{_MODULE})?py\.?test",
    "django": rf"(?:{_PYTHON})?(?:\S*/)?(?:manage\.py test|runtests\.py)|(?:{_MODULE}django|django-admin) test",
    "unittest": rf"{_MODULE}(?:unittest|(?:\w+\.)*tests?(?:\.\w+)*)|{_PYTHON}(?:\S*/)?(?:run_)?tests?(?:_\w+)?\.py"
    rf"|{_PYTHON}-c \S*\.test\(\S*",
    "go": r"go test",
    "cargo": r"cargo(?: \+\S+)? (?:test|nextest)",
    "maven": r"(?:sh )?(?:\./)?mvnw?(?: \S+)* (?:test|verify)",
    "gradle": r"(?:sh )?(?:\./)?gradlew?(?: \S+)* (?:\S*:)?(?:test|check)",
    "cmake": r"ctest",
    "meson": r"meson test|ninja(?: \S+)* test",
    "ruby": r"rspec|(?:rake|rails) (?:test|spec)",
    "php": r"(?:php \S*)?(?:phpunit|pest)|composer(?: run| run-script)? test",
    "elixir": r"mix test",
    "dotnet": r"dotnet test",
    "make": r"make(?: \S+)* (?:tests?|check)",
}


def simple_commands(script: str) -> list[list[str]]:
    """Split a script into the words of each command, dropping quotes, comments and here-documents."""
    return [words for pipeline in pipelines(script) for words in pipeline]


def pipelines(script: str) -> list[list[list[str]]]:
    """Split a script as `simple_commands` does, but keep together the commands that pipes join."""
    lines, delimiter = [], None
    for line in script.replace("\\\n", " ").split("\n"):
        if delimiter is None:
            lines.append(line)
            opening = re.search(_HERE_DOCUMENT, line) if "<<" in line else None
            delimiter = opening[1] if opening else None
        elif line.strip() == delimiter:
            delimiter = None
    found: list[list[list[str]]] = [[[]]]
    for separator, word in re.findall(_TOKEN, "\n".join(lines)[:_MAX_TEXT]):
        if separator.strip() in ("|", "|&"):
            found[-1].append([])
        elif separator:
            found.append([[]])
        elif word:
            found[-1][-1].append(word.replace('"', "").replace("'", ""))
    return [[words for words in pipeline if words] for pipeline in found if any(pipeline)]


def runner_of(words: list[str]) -> str | None:
    """Return the kind of test runner that a simple command starts, if it starts one."""
    line = re.sub(f"^{_WRAPPERS}", "", " ".join(word[:200].replace(" ", "_") for word in words[:40]))
    program, space, arguments = line.partition(" ")
    line = posixpath.basename(program) + space + arguments
    return next((kind for kind, runner in _RUNNERS.items() if re.match(f"(?:{runner})(?: |$)", line)), None)
