"""Messages to and from the harness, in the form of harness/process/channel.h."""

from __future__ import annotations

import array
import json
import marshal
import os
import socket
import struct
import threading
import time
from typing import Any, NoReturn

Message = dict[str, Any]

CHANNEL_FD = 3

_HEAD = struct.Struct("<I")
_BLOCK = 1 << 16
_MOST_DESCRIPTORS = 128
_open = os.open  # A script's rank later puts an observer in its place.


def pack(plain: Any) -> bytes:
    """Takes only the built-in types themselves: no torch.Size, and no scalar of NumPy's."""
    return marshal.dumps(plain, 2)


def plain(value: Any) -> Any:
    """A value from anywhere, such as an enum's member, as `pack` takes it. It has no bytes."""
    return json.loads(json.dumps(value))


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

    def send(self, message: Message) -> None:
        packed = pack(message)
        rest = memoryview(_HEAD.pack(len(packed)) + packed)
        with self._sending:
            while rest:
                rest = rest[os.write(self._writing, rest) :]

    def _end(self) -> NoReturn:
        """With nothing more to read, the harness is done with us."""
        os._exit(0)

    def _read(self) -> bytes:
        return os.read(self._reading, _BLOCK)

    def receive(self) -> Message:
        buffer, start = self._buffer, _HEAD.size
        while len(buffer) < start or len(buffer) < (end := start + _HEAD.unpack_from(buffer)[0]):
            buffer += self._read() or self._end()
        message: Message = marshal.loads(buffer[start:end])
        del buffer[:end]
        return message

    def send_and_stop(self, message: Message) -> NoReturn:
        """For a message after which the harness ends this process, once no other needs it."""
        self.send(message)
        while True:
            time.sleep(60)


class HostChannel(Channel):
    """Also takes the descriptors that come with a message."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self.descriptors = array.array("i")

    def _read(self) -> bytes:
        data, rights, _, _ = self._socket.recvmsg(_BLOCK, socket.CMSG_SPACE(_MOST_DESCRIPTORS * 4))
        for _, _, numbers in rights:
            self.descriptors.frombytes(numbers)
        return data

    def close(self) -> None:
        self._socket.close()
