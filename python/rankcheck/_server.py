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


class Client:
    """Starts a server when it is first asked, and keeps it until this process ends."""

    def __init__(self) -> None:
        self._running: list[_Server] = []
        self._turn = threading.Lock()
        atexit.register(self._end)

    def _end(self) -> None:
        while self._running:
            self._running.pop().end()

    def ask(
        self, request: dict[str, Any], environment: dict[str, str] | None = None
    ) -> dict[str, Any]:
        _command.refuse_inside_a_check()
        surroundings = _surroundings(environment or _command.environment())
        with self._turn:
            if not (self._running and self._running[0].surroundings == surroundings):
                self._end()
                self._running.append(_Server(surroundings))
            try:
                return self._running[0].ask(request)
            except BaseException:  # an interrupt, or a test's time limit
                self._end()
                raise


ask = Client().ask
