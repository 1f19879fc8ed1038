"""Formats a run's outcome for a CI system, as Markdown or as JUnit XML."""

import re
from xml.etree import ElementTree

from astra.base.text import visible
from astra.events import RunFinished
from astra.frontends.console.summary import summarise

_MAX_CASES = 1000
_MAX_TEXT = 50_000
"""GitHub drops a job summary that passes 1 MiB."""


def as_markdown(end: RunFinished) -> str:
    """Format a job summary. Text from the model or the repository goes in a code block that it cannot close."""
    status = re.sub(r"\W", "", end.info.exit_status or "Stopped")
    parts = [f"## {'❌' if end.exit_code else '✅'} astra: {status}", _fenced(_outcome(end))]
    verification = end.info.verification
    sections = {"Report": end.info.submission, "The check's output": verification and verification.detail}
    for title, text in (sections | {"Task": end.info.task}).items():
        parts += [f"### {title}", _fenced(text)] if text and text.strip() else []
    return "\n\n".join(parts) + "\n"


def as_junit(end: RunFinished) -> str:
    """Format a test suite with a case for the task, one for the project's check if it ran, and one per failing test."""
    info, verdict = end.info, end.info.verification
    suite = ElementTree.Element("testsuite", name="astra", time=f"{info.elapsed_seconds:.3f}")

    def add(group: str, name: str, fault: str | None, message: str, detail: str) -> ElementTree.Element:
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=_clean(name))
        if fault:
            ElementTree.SubElement(case, fault, message=_clean(message)).text = _clean(detail)
        return case

    fault = {0: None, 1: "failure", 4: "failure", 5: "failure"}.get(end.exit_code, "error")
    task = add("astra", "task", fault, f"{info.exit_status}: {end.reason}", _outcome(end))
    task.set("time", suite.attrib["time"])
    # Jenkins and GitLab fetch the files that `[[ATTACHMENT|path]]` names in a case's output.
    ElementTree.SubElement(task, "system-out").text = _clean(info.submission or "").replace("[[", "[ [")
    if verdict and verdict.check:
        is_accepted = verdict.state == "no_new_failures" and not end.exit_code
        fault = None if is_accepted else {"passed": None, "blocked": "error"}.get(verdict.state, "failure")
        add("astra", "check", fault, f"{verdict.state}: {verdict.check}", verdict.detail or "")
        for name in verdict.failures[:_MAX_CASES]:
            message = "It failed before, too." if name in (verdict.predating or ()) else ""
            add("astra.check", name, "skipped" if is_accepted else "failure", message, "")
        for name in verdict.weakened[:_MAX_CASES]:
            add("astra.check", name, "failure", "It no longer runs, and would fail.", "")
    suite.set("tests", str(len(suite)))
    for kind in ("failure", "error"):
        suite.set(f"{kind}s", str(len(suite.findall(f"*/{kind}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _outcome(end: RunFinished) -> str:
    return summarise(end).plain.strip() if end.session else end.reason


def _fenced(text: str) -> str:
    text = _clean(text.strip())
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def _clean(text: str) -> str:
    """Shorten the text, and escape what XML cannot hold: control characters, U+FFFE and U+FFFF."""
    text = visible(text[:_MAX_TEXT]).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
    return text if len(text) < _MAX_TEXT else f"{text[:_MAX_TEXT]}…"
