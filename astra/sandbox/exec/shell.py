"""A POSIX shell that stays open in the container. A call to it takes a millisecond; a new exec takes fifty."""

import os
import secrets
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from astra.base.callbacks import discard
from astra.base.mounts import PRIVATE
from astra.errors import SandboxError
from astra.sandbox.engine.channel import Channel, ChannelClosedError, Sink
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.scripts import script
from astra.sandbox.spec import Spec

ROOT = "0:0"
_MAX_ANSWER = 256 << 20
_MAX_INLINE_BYTES = 8192


class ShellLostError(SandboxError):
    """The shell was killed, stopped answering or could not be opened."""


class ShellCallError(SandboxError):
    """A call exited with a status other than 0."""


def new_marker() -> str:
    """Return a random string that marks the end of some output. Its first character is rare, and occurs in it once."""
    return f"\x1e{secrets.token_hex(12)}"


def send_file(channel: Channel, path: str, data: bytes, then: str, otherwise: str = ":") -> None:
    """Have an idle shell write a file and run the commands in `then`. If it cannot, it runs `otherwise` and exits.

    A shell may read its commands a byte at a time, so only a short text is sent as a part of one. Other data goes to
    `head`, once the shell has said that it has stopped reading. If `head` fails, the shell is killed, or it
    would run the rest of the data as commands.
    """
    file, afterwards = shlex.quote(path), f"|| {{ {otherwise}; exit; }}; {then}\n"
    if len(data) <= _MAX_INLINE_BYTES and b"\0" not in data:
        channel.send(os.fsencode(f"printf %s {shlex.quote(os.fsdecode(data))} >{file} {afterwards}"))
    else:
        # The data is read to its end even if the disk is full, because sending it would otherwise block.
        marker, take = new_marker(), f"{{ command head -c {len(data)} || kill -9 $$; }}"
        save = f"{{ command cat >{file} || ! command cat >/dev/null; }}"
        channel.send(os.fsencode(f"echo {marker}; {take} | {save} {afterwards}"))
        channel.read_until(marker.encode(), discard)
        channel.send(data)


class Shell:
    """Loads the functions of `scripts/<library>.sh` and calls them. It is opened again if it has died."""

    def __init__(self, container: Container, user: str, library: str, env: Mapping[str, str] | None = None) -> None:
        self._container = container
        self._user = user
        self._library = library
        self._env = env
        self._channel: Channel | None = None
        self._lock = threading.RLock()

    def open(self) -> Channel:
        """Return the channel to a shell that has just proved to be alive and idle."""
        with self._lock:
            if self._channel:
                try:
                    self.exchange(self._channel, ":", timeout=2)
                    return self._channel
                except ShellLostError:
                    pass
            try:
                channel = self._channel = self._container.open(["/bin/sh"], self._user, self._env)
            except SandboxError as error:
                raise ShellLostError(str(error)) from error
            self.exchange(channel, f"astra_private={PRIVATE}\n{script(self._library)}\n:", timeout=10)
            return channel

    def call(self, *words: str, timeout: float = 10) -> bytes:
        """Run one command and return its output. A status other than 0 raises ShellCallError."""
        answer = bytearray()

        def collect(data: bytes) -> None:
            answer.extend(data)
            if len(answer) > _MAX_ANSWER:
                raise ChannelClosedError

        self.stream(*words, sink=collect, timeout=timeout)
        return bytes(answer)

    def run(self, name: str, *arguments: str, timeout: float = 60) -> bytes:
        """Run `scripts/<name>.sh` in a subshell."""
        return self.call("eval", f"(set -- {shlex.join(arguments)}\n{script(name)})", timeout=timeout)

    def stream(self, *words: str, sink: Sink, timeout: float | None) -> None:
        """Run one command as `call` does, but pass its output to `sink` as it comes."""
        with self._lock:
            channel = self.open()
            if self.exchange(channel, f"{shlex.join(words)} </dev/null", timeout, sink) != b"0":
                raise ShellCallError(f"A command of astra's failed in the sandbox: {_stderr_of(channel)}")

    def write(self, path: str, data: bytes, timeout: float = 10) -> None:
        with self._lock:
            channel, marker = self.open(), new_marker()
            with self._talking(channel, timeout):
                send_file(channel, path, data, then=f"echo {marker}")
                channel.read_until(marker.encode(), discard)

    def close(self) -> None:
        if channel := self._channel:
            self._channel = None
            channel.close()

    def exchange(
        self, channel: Channel, text: str, timeout: float | None, sink: Sink = discard, answers_with: str = ""
    ) -> bytes:
        """Run `text` and return its exit status. A command that never exits must print the marker `answers_with`."""
        marker = answers_with or new_marker()
        with self._talking(channel, timeout):
            channel.send(os.fsencode(f"{text}\n" if answers_with else f'{text}\necho "{marker}$?"\n'))
            return channel.read_until(marker.encode(), sink)

    @contextmanager
    def _talking(self, channel: Channel, timeout: float | None) -> Iterator[None]:
        """Close the shell if the block fails, because its state is then unknown."""
        channel.stderr_tail = b""
        try:
            with channel.within(timeout):
                yield
        except BaseException as error:
            self.close()
            if isinstance(error, ChannelClosedError):
                raise ShellLostError(f"The sandbox's shell stopped answering. {_stderr_of(channel)}".strip()) from error
            raise


@contextmanager
def scratch_root_shell(
    engine: Engine, spec: Spec, image: str, mounts: Iterable[Mapping[str, Any]] = ()
) -> Iterator[Shell]:
    """Give a root shell in a container that is thrown away afterwards."""
    container = Container.create(engine, spec, image, mounts)
    try:
        container.start()
        with closing(Shell(container, ROOT, "root-shell")) as root_shell:
            yield root_shell
    finally:
        container.remove()


def _stderr_of(channel: Channel) -> str:
    return channel.stderr_tail.decode(errors="replace").strip()
