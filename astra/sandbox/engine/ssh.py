"""Reaching an engine at an ssh:// address through the user's own ssh, as the docker command does.

The SDK's way needs Paramiko, and gives no real socket to wait on.
"""

import os
import shlex
import socket
import subprocess
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from docker.errors import DockerException
from docker.transport.unixconn import UnixHTTPAdapter, UnixHTTPConnection, UnixHTTPConnectionPool


class SshAdapter(UnixHTTPAdapter):
    """Each connection is one ssh process, whose input and output are the far end of a socket pair."""

    def __init__(self, host: str, timeout: int) -> None:
        super().__init__("http+unix:///ssh", timeout)
        self._command = command_for(host)
        self._pool = _Pool(self, timeout)
        self._newest: threading.Thread | None = None
        self._complaint = ""

    def get_connection(self, url: Any, proxies: Any = None) -> "_Pool":
        return self._pool

    def close(self) -> None:
        self._pool.close()

    def dial(self) -> socket.socket:
        near, far = socket.socketpair()
        with far:
            try:
                # In a session of its own, ssh is spared the Ctrl-C that astra has yet to clean up after.
                ssh = subprocess.Popen(
                    self._command,
                    stdin=far.fileno(),
                    stdout=far.fileno(),
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError:
                near.close()
                raise
        self._newest = threading.Thread(target=self._reap, args=(ssh,), daemon=True)
        self._newest.start()
        return near

    def complaint(self) -> str:
        """Return what ssh said when a connection has just failed."""
        if self._newest:
            self._newest.join(timeout=1)
        return self._complaint

    def _reap(self, ssh: "subprocess.Popen[bytes]") -> None:
        self._complaint = " ".join(ssh.communicate()[1].decode(errors="replace").split())[-300:]


class _Connection(UnixHTTPConnection):
    adapter: SshAdapter

    def connect(self) -> None:
        self.sock = self.adapter.dial()
        self.sock.settimeout(self.timeout)


class _Pool(UnixHTTPConnectionPool):
    def __init__(self, adapter: SshAdapter, timeout: int) -> None:
        super().__init__("http+docker://localhost", "", timeout)
        self._adapter, self._seconds = adapter, timeout

    def _new_conn(self) -> Any:
        connection = _Connection(self.base_url, "", self._seconds)
        connection.adapter = self._adapter
        return connection


def command_for(host: str) -> list[str]:
    """Return the ssh command that joins its input and output to the engine's socket."""
    with suppress(ValueError):
        url = urlsplit(host)
        if url.hostname and not (url.password or url.query):
            is_podman = host == os.environ.get("CONTAINER_HOST")
            program, flag = ("podman", "--url") if is_podman else ("docker", "--host")
            path = [f"{flag}=unix://{unquote(url.path)}"] if url.path.strip("/") else []
            key = is_podman and os.environ.get("CONTAINER_SSHKEY")
            options = {"-l": unquote(url.username or ""), "-p": url.port, "-i": key}
            return [
                *("ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"),
                *(str(word) for option, value in options.items() if value for word in (option, value)),
                *("--", url.hostname, shlex.join([program, *path, "system", "dial-stdio"])),
            ]
    raise DockerException("The address must have the form ssh://[USER@]HOST[:PORT][/SOCKET].")
