"""Logs every request from the sandbox, and remembers the blocked hosts to tell the model and the user about."""

import json
import logging
import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote

from astra.sandbox.network.policy import WEB_PORTS, Rule, Target

_log = logging.getLogger(__name__)

MAX_LOG = 8 << 20
MAX_BLOCKED = 100
MAX_UNREPORTED = 10
_MAX_FIELD = 300


@dataclass(frozen=True)
class Blocked:
    host: str
    port: int
    reason: str

    @property
    def flag(self) -> str:
        """The option that would allow this host, ready to paste into a shell."""
        rule = str(Rule(self.host, None if self.port in WEB_PORTS else self.port))
        return f"--allow-host '{rule}'" if "[" in rule else f"--allow-host {rule}"

    def __str__(self) -> str:
        return f"{Rule(self.host, self.port)} ({self.reason})"


class RequestLog:
    def __init__(self, path: Path, redact: Callable[[str], str]) -> None:
        self._path = path
        self._redact = redact
        self._lock = threading.Lock()
        self._blocked: dict[Target, Blocked] = {}
        self._unreported: dict[Target, Blocked] = {}

    def log(self, outcome: str, target: Target | None, path: str = "", **details: str) -> None:
        """Append an entry. A full log is renamed to `NAME.1`, replacing the previous one."""
        entry: dict[str, object] = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "outcome": outcome}
        if target:
            entry |= {"host": self._host(target), "port": target.port}
        _log.debug("%s %s", outcome, f"{entry['host']}:{target.port}" if target else "request")
        # The path is redacted both before and after it is cut and decoded, since a secret may itself hold ? or %.
        details["path"] = unquote(re.split("[?;]", self._redact(path))[0])
        entry |= {name: self._redact(text)[:_MAX_FIELD] for name, text in details.items() if text}
        with self._lock:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(json.dumps(entry) + "\n")
                if file.tell() >= MAX_LOG:
                    self._path.replace(f"{self._path}.1")

    def block(self, target: Target, reason: str) -> Blocked:
        """Remember that a host was blocked, and return its redacted description."""
        blocked = Blocked(self._host(target), target.port, reason)
        with self._lock:
            for kept, limit in ((self._blocked, MAX_BLOCKED), (self._unreported, MAX_UNREPORTED)):
                if len(kept) < limit:
                    kept[target] = blocked
        return blocked

    def take_blocked(self) -> list[Blocked]:
        with self._lock:
            unreported, self._unreported = self._unreported, {}
        return list(unreported.values())

    def blocked(self) -> list[Blocked]:
        with self._lock:
            return list(self._blocked.values())

    def _host(self, target: Target) -> str:
        """Return the redacted host. The client's own spelling is checked too, since normalising could hide a secret."""
        redacted = self._redact(target.original_host)
        return self._redact(target.host) if redacted == target.original_host else redacted[:_MAX_FIELD]
