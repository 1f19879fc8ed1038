"""A two-way byte stream to one process in a container."""

import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_HEADER = struct.Struct(">BxxxL")
_STDOUT = 1

Sink = Callable[[bytes], object]


class ChannelClosedError(Exception):
    """The process has ended, the connection to the engine was lost, or a deadline has passed."""


class Channel:
    """Wraps what the SDK returns for an attached exec or container. One thread may send while another receives."""

    def __init__(self, attached: Any) -> None:
        self._attached = attached
        self._socket: socket.socket = getattr(attached, "_sock", attached)
        self._socket.settimeout(None)
        self._frames = bytearray()
        self._unread = b""
        self._deadline: float | None = None
        self.stderr_tail = b""
        """The last bytes that the process wrote to its standard error."""

    @contextmanager
    def within(self, seconds: float | None) -> Iterator[None]:
        """Limit all the sending and receiving in the block together. No other thread may do either meanwhile."""
        self._deadline = None if seconds is None else time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = None
            with suppress(OSError):
                self._socket.settimeout(None)

    def send(self, data: bytes) -> None:
        try:
            self._apply_deadline()
            self._socket.sendall(data)
        except OSError as error:
            raise ChannelClosedError from error

    def receive(self) -> bytes:
        """Wait for the next piece of standard output, and return it. It is never empty."""
        data, self._unread = self._unread, b""
        while not data:
            try:
                self._apply_deadline()
                received = self._socket.recv(1 << 18)
            except OSError as error:
                raise ChannelClosedError from error
            if not received:
                raise ChannelClosedError
            self._frames += received
            data = self._take_frames()
        return data

    def is_silent(self) -> bool:
        """Say whether the channel is open and has nothing to read."""
        with suppress(OSError, ValueError):
            poll = select.poll()  # `select` fails for the high descriptors of a large batch.
            poll.register(self._socket, select.POLLIN)
            return not (self._unread or self._frames or poll.poll(0))
        return False

    def read_until(self, marker: bytes, sink: Sink) -> bytes:
        """Pass output to `sink` as it comes, up to `marker`, and return the rest of the marker's line."""
        held = b""
        while (at := (data := held + self.receive()).find(marker)) < 0:
            # Hold back only what could be the start of the marker, so that live output is not delayed.
            cut = data.rfind(marker[:1], -len(marker))
            data, held = (data[:cut], data[cut:]) if cut >= 0 else (data, b"")
            sink(data)
        sink(data[:at])
        after_marker = data[at + len(marker) :]
        while b"\n" not in after_marker and len(after_marker) < 1 << 20:
            after_marker += self.receive()
        line, _, self._unread = after_marker.partition(b"\n")
        return line

    def close(self) -> None:
        """End the process's input, and wake any thread that is blocked on this channel."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._attached._response.close()
        self._socket.close()

    def _apply_deadline(self) -> None:
        if self._deadline is not None:
            if (left := self._deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._socket.settimeout(left)

    def _take_frames(self) -> bytes:
        """Consume the complete frames of Docker's multiplexed stream, and return the standard output in them."""
        output, start = [], 0
        with memoryview(self._frames) as frames:
            while len(frames) - start >= _HEADER.size:
                stream, length = _HEADER.unpack_from(frames, start)
                end = start + _HEADER.size + length
                if end > len(frames):
                    break
                payload = bytes(frames[end - length : end])
                if stream == _STDOUT:
                    output.append(payload)
                else:
                    self.stderr_tail = (self.stderr_tail + payload)[-1000:]
                start = end
        del self._frames[:start]
        return b"".join(output)
