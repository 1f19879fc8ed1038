"""The words of a landing's pull request and last commit. They come from the session, with no call to a model."""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from astra.agent.requests import standing_work, tasks
from astra.base.redaction import Redactor, remembered
from astra.base.text import visible
from astra.base.untrusted import paths
from astra.bundles.export.secrets import Secrets, api_keys
from astra.frontends.console.summary import verification_rows
from astra.workbench.guard.names import is_env_path
from astra.workbench.workspace.host import HostWorkspace

_TITLE_LENGTH = 72
_MAX_TEXT = 15_000
_MAX_FILES = 200
"""With `_MAX_TEXT`, this keeps a usual body within GitHub's limit of 65,536 characters."""
_VERDICTS = {"passed": "passed", "failed": "failed", "blocked": "could not run"}
_CODE_OR_MARKUP = re.compile(r"(^```.*?^```|`[^`\n]+`)|<(?=[A-Za-z/!?])|!(?=\[)|@(?=\w)(?<!\w@)", re.M | re.S)


class PullRequest:
    def __init__(self, workspace: HostWorkspace) -> None:
        session, self._redact = workspace.session, _redactor(workspace)
        self._has_landed, info = bool(session.state.landing), session.info
        work = standing_work(session.messages, workspace.timeline.checkpoints)
        if work[-1:] == tasks(session.messages)[-1:]:
            self._status, self._verdict = info.exit_status, info.verification
            self._submission = "" if info.planned else info.submission or ""
        else:  # The session's outcome is that of a later question, or of a task that was undone.
            verdicts = session.state.conversation.verdicts
            own = [verdict for step, verdict in verdicts.items() if work and step in work[-1].steps]
            self._status, self._verdict = None, own[-1] if own else None
            self._submission = work[-1].report if work else ""
        requests = [*filter(None, (session.messages[task.position].extra.request for task in work))] or [
            info.task or ""
        ]
        self._tasks = list(dict.fromkeys(self._plain(text) for text in requests if text.strip()))
        self.task_title = _title(self._tasks[0] if self._tasks else "")

    def title(self, subjects: Sequence[str]) -> str:
        """`subjects` are those of the agent's own commits. A lone one is the title, unless it is a word like `wip`."""
        subject = self._plain(subjects[0]) if len(subjects) == 1 else ""
        return _title(subject) if " " in subject else self.task_title

    def commit_message(self) -> str:
        """Return the message for what the agent left uncommitted. A later landing is named after the latest task."""
        title = _title(self._tasks[-1]) if self._has_landed and self._tasks else self.task_title
        return "\n\n".join(filter(None, [title, self._report()])) + "\n"

    def text(self, title: str, files: Mapping[str, str]) -> str:
        """Return the title, an empty line and a body in Markdown. `files` says what happens to each path."""
        rows = [f"- {_code(self._plain(path))} ({action}d)" for path, action in sorted(files.items())]
        more = [f"- and {len(rows) - _MAX_FILES:,} more"] if rows[_MAX_FILES:] else []
        sections = {
            "Task": _inert(_cut("\n\n".join(self._tasks))),
            # As a quotation, the report can neither forge nor swallow the sections after it.
            "The agent's report": textwrap.indent(_inert(self._report()), "> ", lambda _: True),
            "Changed files": "\n".join(rows[:_MAX_FILES] + more),
            "Check": "\n".join(self._check()),
        }
        return "\n\n".join([title, *(f"## {name}\n\n{text}" for name, text in sections.items() if text)]) + "\n"

    def _report(self) -> str:
        return _cut(self._plain(self._submission))

    def _check(self) -> Iterator[str]:
        if (status := self._status) and status != "Submitted":
            yield f"- The run ended as {_code(status)}."
        if not (verdict := self._verdict) or verdict.state not in _VERDICTS:
            yield "- No check was run."
        else:
            yield f"- {_code(self._plain(verdict.check or 'The check'))} {_VERDICTS[verdict.state]}."
        if not verdict:
            return
        for label, value in verification_rows(verdict):
            if value and label != "Check":
                yield f"- {label}: {_code(self._plain(value))}"
        yield "\nThis is the verdict on the session's files at the end of that work, not on the branch alone."

    def _plain(self, text: str) -> str:
        return visible(self._redact(text).replace("\r\n", "\n")).strip()


def _redactor(workspace: HostWorkspace) -> Redactor:
    """Return a redactor for the API keys, the values of `--env`, and those in the user's credential files."""
    session = workspace.session
    passed = {name: os.environ[name] for name in session.state.variables if name in os.environ}
    secrets = Secrets({f"secret {n}": value for n, value in enumerate(sorted(remembered()), 1)} | passed | api_keys())
    exposed = session.header.options.get("expose", ())
    for path in sorted({*workspace.hidden, *exposed, *filter(is_env_path, workspace.timeline.agents_paths)}):
        secrets.add_env_file(paths.read(workspace.folder, workspace.relative_path(path, "--expose")) or b"")
    return secrets.redactor()


def _title(task: str) -> str:
    line = " ".join(next(filter(None, (line.strip("# \t") for line in task.split("\n"))), "The agent's work").split())
    if len(line) > _TITLE_LENGTH:
        line = re.split(r"(?<=[.!?]) ", line)[0]
    if len(line := line.rstrip(".") or line) <= _TITLE_LENGTH:
        return line
    return textwrap.wrap(line, _TITLE_LENGTH - 1, break_on_hyphens=False)[0].rstrip(",;:") + "…"


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}\n\n(The rest is left out.)"


def _inert(text: str) -> str:
    """Disarm the HTML, images and mentions outside code, which could hide text, call a server or notify people."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or {"<": "&lt;", "!": "&#33;", "@": "@&#8203;"}[found[0]], text)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"
