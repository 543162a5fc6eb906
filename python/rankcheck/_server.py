"""One `rankcheck serve` for this process's tests, so that their ranks import torch only once."""

import atexit
import os
import socket
import subprocess
import threading
from typing import Any, NoReturn

from rankcheck import _command
from rankcheck._worker.base.channel import Channel, plain


def _surroundings(environment: dict[str, str]) -> tuple[int, dict[str, str]]:
    """A server and its ranks keep these, so a test that changes any needs another."""
    environment.pop("PYTEST_CURRENT_TEST", None)
    return os.getpid(), environment


class _Server(Channel):
    def __init__(self, surroundings: tuple[int, dict[str, str]]) -> None:
        self.surroundings = surroundings
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        super().__init__(self._socket.fileno())
        with theirs:
            self._process = subprocess.Popen(
                [_command.find(), "serve"],
                env=self.surroundings[1],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                errors="replace",
            )

    def _end(self) -> NoReturn:
        raise AssertionError(f"the check is inconclusive\n{self._process.communicate()[1]}")

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.send(plain({"type": "check", "folder": os.getcwd(), **request}))
        return self.receive()

    def end(self) -> None:
        self._socket.close()
        if self.surroundings[0] == os.getpid():
            _command.end(self._process)


_running: list[_Server] = []
_turn = threading.Lock()


@atexit.register
def _end() -> None:
    while _running:
        _running.pop().end()


def ask(request: dict[str, Any], environment: dict[str, str] | None = None) -> dict[str, Any]:
    _command.refuse_inside_a_check()
    surroundings = _surroundings(environment or _command.environment())
    with _turn:
        if not (_running and _running[0].surroundings == surroundings):
            _end()
            _running.append(_Server(surroundings))
        try:
            return _running[0].ask(request)
        except BaseException:  # an interrupt, or a test's time limit
            _end()
            raise
