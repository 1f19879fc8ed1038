"""Renders a run as one HTML page that has no script and fetches nothing. All text is escaped by `_text`."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from string import Template

from astra.base.text import counted, visible
from astra.bundles.format.manifest import RecordedAction, RecordedStep
from astra.errors import Status
from astra.info import Info

_OPEN_LINES, _OPEN_DIFF_LINES, _MAX_DIFF_LINES, _MAX_FILES = 25, 120, 2000, 200
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_GOOD = (Status.SUBMITTED, Status.ANSWERED, Status.RECORDED)
_REMARKS = {
    "new file": "new",
    "deleted": "deleted",
    "new mode": "mode changed",
    "GIT binary": "binary",
    "Too large": "too large to show",
}


@dataclass(frozen=True)
class Section:
    step: RecordedStep
    requests: list[str]
    prose: str
    diff: str


def render(title: str, created: str, info: Info, sections: list[Section]) -> str:
    style = Path(__file__).with_suffix(".css").read_text()
    facts = [created[:10], info.model or "no model", counted(info.n_steps, "step"), f"{info.elapsed_seconds:,.1f} s"]
    facts += [counted(info.tokens.total, "token"), str(info.cost)] if info.n_calls else []
    status = _tag(
        "span", _text(info.exit_status or "Unfinished"), "pill good" if info.exit_status in _GOOD else "pill bad"
    )
    result = _tag("h2", "Result") + _tag("p", _text(info.submission)) if info.submission else ""
    return Template(Path(__file__).with_suffix(".html").read_text()).substitute(
        title=_text(title),
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        facts=status + "".join(_tag("span", _text(fact)) for fact in facts),
        steps="\n".join(part for section in sections for part in _section(section)),
        result=result and _tag("section", result, "note result"),
    )


def _text(text: str) -> str:
    return html.escape(visible(text.replace("\r\n", "\n")))


def _tag(name: str, markup: str, classes: str = "") -> str:
    return f'<{name} class="{classes}">{markup}</{name}>' if classes else f"<{name}>{markup}</{name}>"


def _details(summary: str, markup: str, classes: str, *, is_open: bool) -> str:
    return f'<details class="{classes}"{" open" * is_open}><summary>{summary}</summary>{markup}</details>'


def _section(section: Section) -> Iterator[str]:
    step = section.step
    for request in section.requests:
        yield _tag("section", _tag("h2", "Request") + _tag("p", _text(request)), "note")
    parts = [_tag("p", _text(section.prose))] if section.prose else []
    parts += [_action(action, skipped) for action, skipped in step.actions]
    parts += _files(section.diff)
    parts += [_tag("h3", "The project's check") + _action(check, "") for check in step.checks]
    if parts:
        number = f'<a class="number" href="#step-{step.number}">{step.number}</a>'
        yield f'<section class="step" id="step-{step.number}">{number}{"".join(parts)}</section>'


def _action(action: RecordedAction, skipped: str) -> str:
    ending = skipped or ("killed" if action.returncode == -1 else f"exit {action.returncode}")
    badge = _tag("span", ending, "pill" if skipped else "pill bad" if action.returncode else "pill good")
    parts = [_tag("div", _tag("pre", _text(action.command)) + badge, "command")]
    if output := action.output.rstrip("\n"):
        count = output.count("\n") + 1
        shown = _tag("pre", "\n" + _text(output))  # A browser drops the first line break.
        parts.append(_details(f"Output, {counted(count, 'line')}", shown, "output", is_open=count <= _OPEN_LINES))
    if action.exception:
        parts.append(_tag("p", _text(action.exception), "exception"))
    return _tag("div", "".join(parts), "action")


def _files(patch: str) -> Iterator[str]:
    """Render each file of a git patch as a collapsible table."""
    files = f"\n{patch}".split("\ndiff --git ")[1:]
    for file in files[:_MAX_FILES]:
        names, *lines = file.removesuffix("\n").split("\n")
        path = names[: len(names) // 2].strip('"').removeprefix("a/")
        first = next((at for at, line in enumerate(lines) if _HUNK.match(line)), len(lines))
        head, body = lines[:first], lines[first:]
        added, removed = (sum(line.startswith(sign) for line in body) for sign in "+-")
        remarks = [remark for start, remark in _REMARKS.items() if any(line.startswith(start) for line in head)]
        summary = _tag("code", _text(path)) + "".join(_tag("span", remark) for remark in remarks)
        summary += _tag("span", f"+{added}", "plus") + _tag("span", f"-{removed}", "minus") if body else ""
        rest = _tag("p", f"{counted(len(body) - _MAX_DIFF_LINES, 'more line')}") if len(body) > _MAX_DIFF_LINES else ""
        table = _tag("table", "".join(_rows(body[:_MAX_DIFF_LINES]))) + rest
        yield _details(summary, table, "file", is_open=0 < len(body) <= _OPEN_DIFF_LINES)
    if len(files) > _MAX_FILES:
        yield _tag("p", f"And {counted(len(files) - _MAX_FILES, 'more file')}.")


def _rows(lines: Iterable[str]) -> Iterator[str]:
    old = new = 0
    for line in lines:
        kind = {"+": "added", "-": "removed", " ": "same"}.get(line[:1], "hunk")
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
        was, now = kind in ("removed", "same"), kind in ("added", "same")
        cells = (str(old) * was, str(new) * now, _text(line.removesuffix("\r")))
        yield _tag("tr", "".join(_tag("td", cell) for cell in cells), kind)
        old, new = old + was, new + now
