"""Starting astra by a fork of a process that has already imported it. Imports are most of a short command's time."""

import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import astra

_SELDOM_USED = ("__main__", "acp", "mcp", "tui", "cluster", "relay", "pty_program")


class ForkServer:
    def __init__(self):
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", str(Path(__file__))], stdin=theirs)

    def start(self, words, folder, env, streams):
        """Run astra with these three open files as its standard streams."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno(), *(stream.fileno() for stream in streams)])
        ours.sendall(json.dumps([words, str(folder), env]).encode() + b"\n")
        return Forked(ours)

    def close(self):
        self._socket.close()
        self._process.wait()


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, channel):
        self._channel, self._lock, self.returncode = channel, threading.Lock(), None
        self.pid = self._receive()

    def wait(self, timeout=None):
        with self._lock:
            if self.returncode is None:
                self._channel.settimeout(timeout)
                self.returncode = self._receive()
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def close(self):
        self.kill()
        self.wait()
        self._channel.close()

    def _receive(self):
        return int(self._channel.recv(16))


def _serve():
    for module in pkgutil.walk_packages(astra.__path__, "astra."):
        if not set(module.name.split(".")).intersection(_SELDOM_USED):
            importlib.import_module(module.name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            _supervise(socket.socket(fileno=descriptors[0]), descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(channel, streams):
    """Start one command, and report its process id and then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with channel.makefile("rb") as lines:
        words, folder, env = json.loads(lines.readline())
    if pid := os.fork():
        channel.sendall(b"%16d" % pid)
        channel.sendall(b"%16d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    channel.close()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["astra", *words]
    importlib.import_module("astra.cli").main()
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
