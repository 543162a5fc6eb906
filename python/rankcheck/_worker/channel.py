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


def pack(plain: Any) -> bytes:
    """Takes only the built-in types themselves: no torch.Size, and no scalar of NumPy's."""
    return marshal.dumps(plain, 2)


class Channel:
    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self._buffer = bytearray()
        self._sending = threading.RLock()

    def send(self, message: Message) -> None:
        """The quick way, for a message that `pack` takes."""
        packed = pack(message)
        with self._sending:
            self._socket.sendall(_HEAD.pack(len(packed)) + packed)

    def tell(self, message: Message) -> None:
        """For a message with no bytes, whose values may come from anywhere."""
        line = f"{json.dumps(message, separators=(',', ':'))}\n".encode()
        with self._sending:
            self._socket.sendall(line)

    def _read(self) -> bytes:
        return self._socket.recv(_BLOCK)

    def receive(self) -> Message:
        buffer, start = self._buffer, _HEAD.size
        while len(buffer) < start or len(buffer) < (end := start + _HEAD.unpack_from(buffer)[0]):
            # With nothing to read, the harness is done with us.
            buffer += self._read() or os._exit(0)
        message: Message = marshal.loads(buffer[start:end])
        del buffer[:end]
        return message

    def ask_and_stop(self, message: Message) -> NoReturn:
        """For a request that the harness answers by ending this process."""
        self.tell(message)
        while True:
            self.receive()

    def close(self) -> None:
        self._socket.close()


class HostChannel(Channel):
    """Also takes the descriptors that come with a message."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self.descriptors = array.array("i")

    def _read(self) -> bytes:
        data, rights, _, _ = self._socket.recvmsg(_BLOCK, 64)
        for _, _, numbers in rights:
            self.descriptors.frombytes(numbers)
        return data
