"""Carries a launched rank's messages through the launcher's store.

After "connect" it takes
  "send"       with "bytes" for the rank "to",
  "sync"       which it answers in kind once all that came before is in the store,
and it gives
  "connected"  first, with a "prefix" of keys that no other run of rankcheck uses,
  "received"   with the next "bytes" "from" a rank, or with none, each second, as a sign of life,
  "broken"     last, with a "message".

The bytes from one rank to another are a row of numbered keys, which the reader deletes.
"""

from __future__ import annotations

import collections
import datetime
import itertools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ..base.channel import CHANNEL_FD, Channel

# The store refuses values of more than 8 MiB, and a sign of life has to wait behind a piece.
_PIECE_BYTES = 1 << 20


class _Relay:
    def __init__(self) -> None:
        self._channel = Channel(CHANNEL_FD)
        self._place = self._channel.receive()
        self._sent: collections.Counter[int] = collections.Counter()
        self._putting = threading.Lock()

    def live_for(self, work: Callable[..., None], *arguments: Any) -> NoReturn:
        """Ends the process when `work` returns or raises."""
        try:
            work(*arguments)
        except Exception as error:
            self._channel.send({"type": "broken", "message": str(error).partition("\n")[0][:200]})
        finally:
            os._exit(0)

    def serve(self) -> None:
        self._store = self._connect(self._place["serves"])
        self._prefix = self._follow() if self._place["rank"] else self._lead()
        self._channel.send({"type": "connected", "prefix": self._prefix})
        for other in self._place["others"]:
            threading.Thread(target=self.live_for, args=(self._deliver, other)).start()
        threading.Thread(target=self.live_for, args=(self._show_life,)).start()
        while True:
            request = self._channel.receive()
            if request["type"] == "sync":
                self._store.add(self._prefix, 0)
                self._channel.send(request)
                continue
            data = request["bytes"]
            for start in range(0, len(data), _PIECE_BYTES):
                self._put(request["to"], data[start : start + _PIECE_BYTES])

    # The store outlives a run: a script may run rankcheck several times, and a launcher may restart
    # some of its nodes. Nothing that the ranks are told at their start is sure to be the same on
    # all, so each asks rank 0 for the prefix, under a number that no earlier process has had.
    def _follow(self) -> str:
        rank = self._place["rank"]
        number = self._store.add(f"rankcheck/asked/{rank}", 1)
        prefix: str = self._store.get(f"rankcheck/told/{rank}/{number}").decode()
        self._store.add(f"{prefix}/met/{rank}", 1)
        return prefix

    def _lead(self) -> str:
        prefix = f"rankcheck/runs/{self._store.add('rankcheck/runs', 1)}"
        threading.Thread(target=self._answer, args=(prefix,)).start()
        return prefix

    def _answer(self, prefix: str) -> None:
        store, awaited = self._connect(False), set(self._place["others"])
        while awaited:
            for rank in sorted(awaited):
                number = store.add(f"rankcheck/asked/{rank}", 0)
                if store.add(f"{prefix}/met/{rank}", 0):
                    awaited.remove(rank)
                else:  # An answer that an earlier run gave stands.
                    store.compare_set(f"rankcheck/told/{rank}/{number}", "", prefix)
            time.sleep(0.02)

    def _connect(self, serves: bool) -> Any:
        from torch.distributed import TCPStore

        forever = datetime.timedelta(hours=24)  # Our owner has its own clock.
        address, port = self._place["address"], self._place["port"]
        return TCPStore(address, port, is_master=serves, timeout=forever, wait_for_workers=False)

    def _key(self, sender: int, receiver: int, number: int) -> str:
        return f"{self._prefix}/messages/{sender}/{receiver}/{number}"

    def _put(self, receiver: int, data: bytes) -> None:
        with self._putting:
            self._store.set(self._key(self._place["rank"], receiver, self._sent[receiver]), data)
            self._sent[receiver] += 1

    def _deliver(self, sender: int) -> None:
        store = self._connect(False)  # A connection that waits can do nothing else.
        for number in itertools.count():
            key = self._key(sender, self._place["rank"], number)
            self._channel.send({"type": "received", "from": sender, "bytes": store.get(key)})
            store.delete_key(key)

    def _show_life(self) -> None:
        while True:
            for other in self._place["others"]:
                self._put(other, b"")
            time.sleep(1)


def serve() -> NoReturn:
    relay = _Relay()
    relay.live_for(relay.serve)
