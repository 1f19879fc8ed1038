"""Finding out what some edits will do, by making them on copies of the files inside the sandbox."""

import difflib
import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from astra.agent.approval.questions import FileEdit
from astra.agent.approval.steps import Write
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.workbench.workbench import Workbench

_MAX_BYTES = 1 << 20
_MAX_COMPARED_LINES = 3000


class NoPreviewError(Exception):
    """The message is a note for the card, which then shows the command."""


def preview(workbench: Workbench, writes: Sequence[Write], cancel: Cancel) -> list[FileEdit]:
    paths, mark = list(dict.fromkeys(write.path for write in writes)), secrets.token_hex(16)
    if sum(len(write.text) for write in writes) > _MAX_BYTES:
        raise NoPreviewError("The edit is too large for a diff.")
    edits = "".join(f"{one.writer} {shlex.quote(one.path)} <<'{mark}' || exit\n{one.text}{mark}\n" for one in writes)
    script = Path(__file__).with_name("preview.sh").read_text()
    arguments = shlex.join([mark, str(_MAX_BYTES), edits, *paths])
    try:
        answer = workbench.ask(f"set -- {arguments}\neval {shlex.quote(script)}", cancel)
    except SandboxError:
        raise NoPreviewError("The sandbox gave no diff.") from None
    complaint, *fields = workbench.session.redact(answer).split(mark)
    if len(fields) != 3 * len(paths):
        raise NoPreviewError(f"There is no diff. {complaint.strip()[:300]}".partition("\n")[0])
    files = zip(paths, fields[::3], fields[1::3], fields[2::3], strict=True)
    return [FileEdit(path, old if exists else None, new, diff(old, new)) for path, exists, old, new in files]


def diff(old: str, new: str) -> list[str]:
    """Return the hunks of a unified diff, without the ends of their lines."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    # Comparing takes up to quadratic time, so the lines that both texts start and end with are left out of it.
    start = max(0, _common(before, after) - 3)
    end = max(0, _common(before[start:][::-1], after[start:][::-1]) - 6)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if min(len(before), len(after)) > _MAX_COMPARED_LINES:
        raise NoPreviewError("The edit is too large for a diff.")
    lines = []
    for line in list(difflib.unified_diff(before, after))[2:]:
        if line.startswith("@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        lines += [line[:-1]] if line.endswith("\n") else [line, "\\ No newline at end of file"]
    # A carriage return is shown only where it comes or goes.
    is_crlf = all(text.count("\n") == text.count("\r\n") for text in (old, new))
    return [line.removesuffix("\r") for line in lines] if is_crlf else lines


def _common(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
