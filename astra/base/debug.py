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
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_URL_QUERY = re.compile(r"\?\S+")

_astra_logger = logging.getLogger("astra")
_log = logging.getLogger(__name__)
_starting = threading.Lock()


@contextmanager
def logged(operation: str, *, asked: bool = False) -> Iterator[None]:
    """Log the start and the end of a command or a call of the API. The log is opened if `asked` or by ASTRA_DEBUG."""
    if asked or os.environ.get("ASTRA_DEBUG", "").strip().lower() not in ("", "0", "false", "no", "off"):
        _start()
    elif not _astra_logger.level:
        # Keep astra's debug records out of the log of a host program that has turned on DEBUG for itself.
        _astra_logger.setLevel(logging.WARNING)
    _log.debug("Began %s", operation)
    try:
        yield
    except BaseException as error:
        code = getattr(error, "exit_code", None)
        # Commands raise to set their exit code, and that needs no traceback.
        is_plain_exit = code is not None and not isinstance(error, AstraError)
        _log.debug("Ended%s", "" if code is None else f" with exit code {code}", exc_info=not is_plain_exit)
        raise
    _log.debug("Ended")


def _start() -> None:
    """Open this process's log, unless it has one. A log that cannot be opened is no reason to refuse the work."""
    import platform

    for name, value in os.environ.items():
        redaction.remember(value if redaction.SECRET_NAME.search(name) else "")
        for login in _URL_LOGIN.findall(value):
            redaction.remember(login, login.partition(":")[2])
    with _starting:
        if any(isinstance(handler, _LogFile) for handler in _astra_logger.handlers):
            return
        folder = config.home() / "logs"
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            file = _LogFile(folder / f"debug-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.log")
        except OSError as error:
            _tell_user(f"There is no debug log, as {folder} cannot be written to ({error.strerror}). Check ASTRA_HOME.")
            return
        # Only astra's own records come here, and they go nowhere else, since no other handler would redact them.
        _astra_logger.addHandler(file)
        _astra_logger.setLevel(logging.DEBUG)
        _astra_logger.propagate = False
    _prune(folder)
    _tell_user(f"The debug log is {file.path}")
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    _log.debug("astra %s, Python %s, %s", __version__, platform.python_version(), system)


def _tell_user(text: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            sys.stderr.write(f"astra: {visible(text)}\n")


def _prune(folder: Path) -> None:
    with suppress(OSError):  # Another astra may be removing the same files.
        for old in sorted(folder.glob("debug-*.log"), key=os.path.getmtime)[:-MAX_LOGS]:
            Path(f"{old}.1").unlink(missing_ok=True)
            old.unlink()


class _LogFile(logging.Handler):
    """Appends each record at once, so that a crash loses none.

    A full log is renamed to `NAME.1`, replacing any older one.
    """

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
    """Format the record as one redacted line, followed by its traceback if it has one."""
    arguments = record.args
    if isinstance(arguments, tuple):
        arguments = tuple(_describe_error(each) if isinstance(each, BaseException) else each for each in arguments)
    message = _describe_error(record.msg) if isinstance(record.msg, BaseException) else str(record.msg)
    with suppress(TypeError, ValueError, KeyError):  # A mistake in a log call must not end the work.
        message = message % arguments if arguments else message
    when = f"{time.strftime('%H:%M:%S', time.localtime(record.created))}.{int(record.msecs):03}"
    lines = [f"{when} [{record.threadName}] {record.name}: {message}"]
    if record.exc_info and record.exc_info[1]:
        lines += [f"  {line}" for line in _traceback(record.exc_info[1], set())]
    return "".join(visible(_redacted(line)).replace("\n", "\\n")[:_MAX_LINE] + "\n" for line in lines)


def _traceback(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Yield the types and frames of an exception and its causes.

    Source lines are left out, because those of a program that calls astra may hold its keys.
    """
    seen.add(id(error))
    yield _describe_error(error)
    for frame, number in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_globals.get('__name__')}:{number} in {frame.f_code.co_qualname}"
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*members, error.__cause__ or error.__context__):
        if cause is not None and id(cause) not in seen:
            yield "which came from"
            yield from _traceback(cause, seen)


def _describe_error(error: BaseException) -> str:
    """Name the exception's type, with its errno or status. Those come from fixed lists and cannot hold a secret."""
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{name} ({errno.errorcode.get(error.errno, error.errno)})"
    return f"{name} ({error.status})" if isinstance(error, Stop) else name


def _redacted(text: str) -> str:
    text = _secrets_pattern(redaction.remembered()).sub("[redacted]", text)
    return _URL_QUERY.sub("?[redacted]", _URL_LOGIN.sub("[redacted]", text))


@lru_cache(maxsize=1)
def _secrets_pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    """Build a pattern for the secrets.

    It ignores case, since host names get lower-cased, and it also matches the way that `repr` or a URL would spell each
    one.
    """
    forms = {
        form
        for secret in secrets
        for form in (secret, secret.strip(), repr(secret)[1:-1], quote(secret, "", errors="replace"), unquote(secret))
        if min(len(secret), len(form)) >= _SHORTEST_SECRET
    }
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)", re.IGNORECASE)
