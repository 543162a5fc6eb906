"""Messages to and from the harness, in the two forms of harness/process/channel.h."""

from __future__ import annotations

import array
import json
import marshal
import os
import socket
import struct
import threading
from typing import Any, NoReturn

Message = dict[str, Any]

CHANNEL_FD = 3

_HEAD = struct.Struct("<xI")
_BLOCK = 1 << 16
_open = os.open  # A script's rank later puts an observer in its place.


def pack(plain: Any) -> bytes:
    """Takes only the built-in types themselves: no torch.Size, and no scalar of NumPy's."""
    return marshal.dumps(plain, 2)


unpack = marshal.loads


class Channel:
    def __init__(self, reading: int, writing: int | None = None) -> None:
        """On one socket, or on two pipes."""
        self._reading, self._writing = reading, writing or reading
        for descriptor in self._reading, self._writing:
            os.set_inheritable(descriptor, False)
        self._buffer = bytearray()
        self._sending = threading.RLock()

    @classmethod
    def of_rank(cls, join: Message) -> Channel:
        """Forks of the rank let go of it, or else the harness would not see the rank end."""
        channel = cls(*join["pipes"])
        os.register_at_fork(after_in_child=channel._leave)
        return channel

    def _leave(self) -> None:
        nothing = _open(os.devnull, os.O_RDWR)
        for descriptor in self._reading, self._writing:
            os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)

    def _write(self, data: bytes) -> None:
        with self._sending:
            written = os.write(self._writing, data)
            while written < len(data):
                written += os.write(self._writing, memoryview(data)[written:])

    def send(self, message: Message) -> None:
        """The quick way, for a message that `pack` takes."""
        packed = pack(message)
        self._write(_HEAD.pack(len(packed)) + packed)

    def tell(self, message: Message) -> None:
        """For a message with no bytes, whose values may come from anywhere."""
        self._write(f"{json.dumps(message, separators=(',', ':'))}\n".encode())

    def _read(self) -> bytes:
        return os.read(self._reading, _BLOCK)

    def receive(self) -> Message:
        buffer, start = self._buffer, _HEAD.size
        while len(buffer) < start or len(buffer) < (end := start + _HEAD.unpack_from(buffer)[0]):
            # With nothing to read, the harness is done with us.
            buffer += self._read() or os._exit(0)
        message: Message = unpack(buffer[start:end])
        del buffer[:end]
        return message

    def ask_and_stop(self, message: Message) -> NoReturn:
        """For a request that the harness answers by ending this process."""
        self.tell(message)
        while True:
            self.receive()


class HostChannel(Channel):
    """Also takes the descriptors that come with a message."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self.descriptors = array.array("i")

    def _read(self) -> bytes:
        data, rights, _, _ = self._socket.recvmsg(_BLOCK, 64)
        for _, _, numbers in rights:
            self.descriptors.frombytes(numbers)
        return data

    def close(self) -> None:
        self._socket.close()
