"""Reduces what is sent to Jev to a bounded summary, with no secrets, source code or command output."""

import os
import re
from collections.abc import Sequence

MAX_TEXT = 1500
MAX_PATHS = 30
_MAX_SCANNED = 20_000

_SECRETS = (
    r"(?s:-----BEGIN .*?(-----END [^\n]*|\Z))",
    r"(?<![\w-])(sk|pk|rk|gsk|ghp|gho|ghs|github_pat|glpat|xox[a-z]|hf)[-_][\w-]{12,}",
    r"\b(AKIA|AIza|eyJ)[\w.-]{12,}",
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{24,}",
    r"(?<=://)[^\s/@]{1,200}(?=@)",
    r"(?i:(?<=bearer )|(?<=--password )|(?<=--token )|(?<=--api-key ))\S+",
)
_ASSIGNED = r"""(?i)((?:key|token|secret|password|passwd|pwd)["']?\s?[=:]\s?)("[^"]*"|'[^']*'|\S+)"""
_CODE = r"(?s:(```|~~~).*?(\1|\Z))|(?m:(^(    |\t).*\n?)+)"
_QUOTED = r"""(?s)\\.|'[^']*(?:'|\Z)|"(?:\\.|[^"\\])*(?:"|\\?\Z)"""


def request(text: str) -> str:
    """Return the user's request without secrets, and without the code and output that they pasted in."""
    return _redact(re.sub(_CODE, "[code]\n", text[:_MAX_SCANNED])).strip()[:MAX_TEXT]


def command(script: str) -> str:
    """Return a command's outline. Here-documents and quoted text may hold a file's content, so they are left out."""
    head, heredoc_mark, rest = script[:_MAX_SCANNED].strip().partition("<<")
    opening, more, _ = rest.partition("\n")
    outline = re.sub(_QUOTED, _mask_unless_one_word, head + heredoc_mark + opening) + (more and "\n[text]")
    return _redact(outline)[:MAX_TEXT]


def paths(names: Sequence[str]) -> list[str]:
    return [_redact(name[:1000])[:200] for name in names[:MAX_PATHS]]


def _mask_unless_one_word(quoted: re.Match[str]) -> str:
    return quoted[0] if re.fullmatch(r"""\\.|(['"])[\w./*$-]{0,60}\1""", quoted[0], re.DOTALL) else "[text]"


def _redact(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and name.upper().endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")):
            text = text.replace(value, "[secret]")
    return re.sub(_ASSIGNED, r"\1[secret]", re.sub("|".join(_SECRETS), "[secret]", text))
