"""Reads from the arguments of init_process_group where a process wants to meet, and as whom."""

from __future__ import annotations

import os
import urllib.parse

from ...base.channel import Message

_OF_MPI = {"rank": "OMPI_COMM_WORLD_RANK", "world_size": "OMPI_COMM_WORLD_SIZE"}


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise ValueError(f"init_process_group needs {name} in the environment")


def request(asked: Message, due: tuple[int, int] | None) -> Message:
    """`due` is the rank and the world size, if the process has those already."""
    url = urllib.parse.urlparse(asked.get("init_method") or "env://")
    query = dict(urllib.parse.parse_qsl(url.query))
    is_mpi = asked.get("backend") == "mpi"
    by_environment = asked.get("store") is None and url.scheme == "env" and not is_mpi
    if by_environment:
        host, place = _variable("MASTER_ADDR"), str(int(_variable("MASTER_PORT")))
    elif url.scheme == "tcp":
        host, place = url.hostname or "", str(url.port)
    else:
        host, place = "", os.path.abspath(url.path) if url.scheme == "file" else "its own store"

    def number(name: str, position: int) -> int:
        given = int(asked.get(name, -1))
        if given == -1:
            if name in query or (due and not by_environment):
                return int(query[name]) if name in query else due[position]  # type: ignore[index]
            return int(_variable(_OF_MPI[name] if is_mpi else name.upper()))
        return given

    rank, world = number("rank", 0), number("world_size", 1)
    if not 0 <= rank < world:
        raise ValueError(f"init_process_group got rank={rank} and world_size={world}")
    if due and (rank, world) != due:
        wrong = f"rank={rank}" if rank != due[0] else f"world_size={world}"
        raise ValueError(
            f"init_process_group got {wrong} on rank {due[0]} of {due[1]}, "
            "so the ranks would never meet"
        )
    host, place = (each.encode(errors="replace").decode() for each in (host, place))
    return {"type": "joins", "rank": rank, "world": world, "host": host, "place": place}
