"""Calls the harness from a process that it has not started (harness/ranks/scripts/door.h).

This folder runs in any Python of a command's, as that starts. So it imports little, and nothing of
the worker's.
"""

import _socket
import marshal
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HEAD = struct.Struct("<I")

# Containment has put it there, as this process was started.
_node, _, _rest = os.environ.pop("RANKCHECK_DOOR", "0").partition(" ")
node = int(_node)
name, _, address = _rest.rpartition(" ")


def identity(torch: str) -> str:
    """Two processes may be forks of one host if this is the same. `torch` is its file."""
    loaded = [os.environ.get(name) for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")]
    return ascii([sys.prefix, sys.version, sys.flags.optimize, torch, loaded])


class Call:
    def __init__(
        self, message: "dict[str, object]", descriptors: "list[int] | None" = None
    ) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._socket.connect(address)
        self._buffer = b""
        packed = marshal.dumps(message, 2)
        rights = b"".join(struct.pack("i", each) for each in descriptors or ())
        carried = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if rights else []
        self._socket.sendmsg([_HEAD.pack(len(packed))], carried)
        self._socket.sendall(packed)

    def receive(self) -> "dict[str, Any]":
        start = _HEAD.size
        while (
            len(self._buffer) < start
            or len(self._buffer) < start + _HEAD.unpack_from(self._buffer)[0]
        ):
            self._buffer += self._socket.recv(1 << 16) or os._exit(1)  # The run is over.
        end = start + _HEAD.unpack_from(self._buffer)[0]
        packed, self._buffer = self._buffer[start:end], self._buffer[end:]
        message: dict[str, Any] = marshal.loads(packed)
        return message
