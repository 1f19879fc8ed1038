"""The debug log: a file that is safe to attach to a bug report.

Modules log with `logging.getLogger(__name__).debug(...)`, and give only states, counts, timings and ids. An exception
is written as its type and frames. Its message is left out, because it may quote a server, a container or a file.
"""

import errno
import logging
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from astra import __version__
from astra.base import config, redaction
from astra.base.text import visible
from astra.errors import AstraError, Stop

MAX_LOGS = 20
MAX_BYTES = 4 << 20
_MAX_LINE = 1000
_SHORTEST_SECRET = 4
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|PRIVATE|_PWD|_PAT$|DSN", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY = re.compile(r"\?\S+")

_astra = logging.getLogger("astra")
_log = logging.getLogger(__name__)
_starting = threading.Lock()


@contextmanager
def logged(operation: str, *, asked: bool = False) -> Iterator[None]:
    """Log the start and the end of a command or a call of the API. The log is opened if `asked` or by ASTRA_DEBUG."""
    if asked or os.environ.get("ASTRA_DEBUG", "").strip().lower() not in ("", "0", "false", "no", "off"):
        _start()
    elif not _astra.level:
        _astra.setLevel(logging.WARNING)  # A program that logs everything of its own has not asked for this.
    _log.debug("Began %s", operation)
    try:
        yield
    except BaseException as error:
        code = getattr(error, "exit_code", None)
        is_orderly = code is not None and not isinstance(error, AstraError)  # It is how a command gives its code.
        _log.debug("Ended%s", "" if code is None else f" with exit code {code}", exc_info=not is_orderly)
        raise
    _log.debug("Ended")


def _start() -> None:
    """Open this process's log, unless it has one. A log that cannot be opened is no reason to refuse the work."""
    import platform

    for name, value in os.environ.items():
        redaction.remember(value if _SECRET_NAME.search(name) else "")
        for login in _LOGIN.findall(value):
            redaction.remember(login, login.partition(":")[2])
    with _starting:
        if any(isinstance(handler, _File) for handler in _astra.handlers):
            return
        folder = config.home() / "logs"
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            file = _File(folder / f"debug-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.log")
        except OSError as error:
            _say(f"There is no debug log, as {folder} cannot be written to ({error.strerror}). Check ASTRA_HOME.")
            return
        # Only astra's own records come here, and they go nowhere else, since no other handler would redact them.
        _astra.addHandler(file)
        _astra.setLevel(logging.DEBUG)
        _astra.propagate = False
    _prune(folder)
    _say(f"The debug log is {file.path}")
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    _log.debug("astra %s, Python %s, %s", __version__, platform.python_version(), system)


def _say(text: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            sys.stderr.write(f"astra: {visible(text)}\n")


def _prune(folder: Path) -> None:
    with suppress(OSError):  # Another astra is pruning too.
        for old in sorted(folder.glob("debug-*.log"), key=os.path.getmtime)[:-MAX_LOGS]:
            Path(f"{old}.1").unlink(missing_ok=True)
            old.unlink()


class _File(logging.Handler):
    """Writes each record at once, so that a crash loses none. A full log becomes `NAME.1`, in place of the last."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._append("", "x")

    def emit(self, record: logging.LogRecord) -> None:
        # `logging` would print a failure with the record's arguments, unredacted and over the full-screen app.
        with suppress(OSError):
            if self._append(render(record)) >= MAX_BYTES:
                self.path.replace(f"{self.path}.1")
                self._append("")

    def _append(self, text: str, mode: str = "a") -> int:
        with open(self.path, f"{mode}b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
            return file.tell()


def render(record: logging.LogRecord) -> str:
    """The record as one line, and below it the traceback if it has one, all redacted."""
    arguments = record.args
    if isinstance(arguments, tuple):
        arguments = tuple(_kind(each) if isinstance(each, BaseException) else each for each in arguments)
    message = _kind(record.msg) if isinstance(record.msg, BaseException) else str(record.msg)
    with suppress(TypeError, ValueError, KeyError):  # A mistake in a log call must not end the work.
        message = message % arguments if arguments else message
    when = f"{time.strftime('%H:%M:%S', time.localtime(record.created))}.{int(record.msecs):03}"
    lines = [f"{when} [{record.threadName}] {record.name}: {message}"]
    if record.exc_info and record.exc_info[1]:
        lines += [f"  {line}" for line in _traceback(record.exc_info[1], set())]
    return "".join(visible(_redacted(line)).replace("\n", "\\n")[:_MAX_LINE] + "\n" for line in lines)


def _traceback(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Source lines are left out too: those of a program that calls astra may hold its keys."""
    seen.add(id(error))
    yield _kind(error)
    for frame, number in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_globals.get('__name__')}:{number} in {frame.f_code.co_qualname}"
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*members, error.__cause__ or error.__context__):
        if cause is not None and id(cause) not in seen:
            yield "which came from"
            yield from _traceback(cause, seen)


def _kind(error: BaseException) -> str:
    """The exception's type, with those details that come from a fixed list."""
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{name} ({errno.errorcode.get(error.errno, error.errno)})"
    return f"{name} ({error.status})" if isinstance(error, Stop) else name


def _redacted(text: str) -> str:
    text = _pattern(redaction.remembered()).sub("[redacted]", text)
    return _QUERY.sub("?[redacted]", _LOGIN.sub("[redacted]", text))


@lru_cache(maxsize=1)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    """Matches each secret in any case, as a host name would have it, and also as `repr` or a URL would spell it."""
    forms = {
        form
        for secret in secrets
        for form in (secret, secret.strip(), repr(secret)[1:-1], quote(secret, "", errors="replace"), unquote(secret))
        if min(len(secret), len(form)) >= _SHORTEST_SECRET
    }
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)", re.IGNORECASE)
