"""Messages to and from the harness: a JSON line, then the raw bytes that it refers to."""

from __future__ import annotations

import array
import json
import os
import socket
import threading
from typing import Any, NoReturn

Message = dict[str, Any]

CHANNEL_FD = 3


class Channel:
    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._socket = socket.socket(fileno=fd)
        self._socket.setblocking(True)
        self._buffer = bytearray()
        self._sending = threading.RLock()
        self._outgoing: list[bytes] = []
        self._size = 0
        self._encode = json.JSONEncoder(
            separators=(",", ":"), default=self._attach, check_circular=False
        ).encode
        self._decode = json.JSONDecoder().raw_decode
        self.descriptors = array.array("i")
        self.attached = b""

    def _attach(self, part: object) -> tuple[int, int]:
        if not isinstance(part, bytes):
            raise TypeError(f"a {type(part).__name__} cannot be sent to the harness")
        self._outgoing.append(part)
        self._size += len(part)
        return self._size - len(part), len(part)

    def send(self, message: Message) -> None:
        """Any `bytes` in the message must be under the key "bytes"."""
        self._outgoing, self._size = [b""], 0
        line = self._encode(message)
        if len(self._outgoing) > 1:
            line = f'{line[:-1]},"attached":{self._size}}}'
        self._outgoing[0] = f"{line}\n".encode()
        with self._sending:
            self._socket.sendall(b"".join(self._outgoing))

    def tell(self, message: Message) -> None:
        """For a message with no bytes. Any thread may call this, at any time."""
        line = f"{json.dumps(message, separators=(',', ':'))}\n".encode()
        with self._sending:
            self._socket.sendall(line)

    def _read(self) -> None:
        data, rights, _, _ = self._socket.recvmsg(1 << 16, 64)
        if not data:
            os._exit(0)  # The harness is done with us.
        self._buffer += data
        for _, _, numbers in rights:
            self.descriptors.frombytes(numbers)

    def receive(self) -> Message:
        """The next message. Its attachment is valid until the one after."""
        scanned = 0
        while (end := self._buffer.find(b"\n", scanned)) < 0:
            scanned = len(self._buffer)
            self._read()
        message: Message = self._decode(self._buffer[:end].decode())[0]
        stop = end + 1 + message.get("attached", 0)
        while len(self._buffer) < stop:
            self._read()
        self.attached = bytes(self._buffer[end + 1 : stop])
        del self._buffer[:stop]
        return message

    def part(self, holder: Message) -> bytes:
        """The bytes that `holder`, an object in the last message, refers to."""
        offset, length = holder["bytes"]
        return self.attached[offset : offset + length]

    def ask_and_stop(self, message: Message) -> NoReturn:
        """For a request that the harness answers by ending this process."""
        self.send(message)
        while True:
            self.receive()

    def close(self) -> None:
        self._socket.close()
