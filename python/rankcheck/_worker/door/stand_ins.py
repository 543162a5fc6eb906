"""`stand_ins.py NAME ARGS` is run in place of a scheduler's programs, and of nvidia-smi.

A job and its tasks run here, on pretended nodes. Nothing is ever submitted.
"""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import _rankcheck_door as door
else:
    sys.path.insert(0, os.path.dirname(__file__))
    import _rankcheck_door as door

Options = dict[str, str]

_SEAT_REQUEST = 0x73656174  # as in harness/containment/entry.h
_JOB = "100001"
_SHORT = {"N": "nodes", "n": "ntasks", "c": "cpus-per-task", "G": "gpus", "w": "nodelist"}
_SHORT |= {"J": "job-name", "D": "chdir", "r": "relative"}
# These take no value, or only one that is joined to them.
_SHORT_SWITCHES = "EHIKOQXZklsuv"
_SWITCHES = (
    "contiguous exact exclusive get-user-env hold immediate kill-on-bad-exit label no-kill "
    "no-requeue overcommit overlap oversubscribe parsable preserve-env pty quiet requeue "
    "unbuffered verbose"
)


def _parse(words: list[str], switches: str = "") -> tuple[Options, list[str]]:
    """The options, and the words after them."""
    options: Options = {}
    words = list(words)
    while words and words[0].startswith("-"):
        if (word := words.pop(0)) == "--":
            break
        if word.startswith("--"):
            name, is_joined, value = word[2:].partition("=")
            is_whole = bool(is_joined) or name in f"{_SWITCHES} {switches}".split()
        else:
            name, value = _SHORT.get(word[1], word[1]), word[2:].removeprefix("=")
            is_whole = bool(value) or word[1] in _SHORT_SWITCHES
        options[name] = value if is_whole or not words else words.pop(0)
    return options, words


def _directives(path: str) -> Options:
    options: Options = {}
    with open(path, errors="replace") as file:
        for line in file:
            if line.strip() and not line.lstrip().startswith("#"):
                break
            if line.startswith("#SBATCH"):
                options |= _parse(shlex.split(line.removeprefix("#SBATCH"), comments=True))[0]
    return options


def _count(options: Options, *names: str) -> int:
    """Zero if none is given. It reads "2-4" as 2, and "gpu:a100:4" as 4."""
    given = next(filter(None, map(options.get, names)), "0")
    found = re.match(r"\d+", given.rpartition(":")[2])
    return int(found[0]) if found else 1


def _hosts(count: int) -> list[str]:
    hosts: list[str] = door.Call({"type": "hosts", "nodes": count}).receive()["hosts"]
    return hosts


def _gpus_on_a_node(options: Options, nodes: int, local: int) -> int:
    resources = (each for each in options.get("gres", "").split(",") if each.startswith("gpu"))
    return (
        _count({**options, "gres": next(resources, "")}, "gres", "gpus-per-node")
        or _count(options, "gpus-per-task") * local
        or _count(options, "gpus") // nodes
    )


def _allocate(options: Options) -> None:
    """Sets a job's variables."""
    per_node = _count(options, "ntasks-per-node", "tasks-per-node")
    nodes = (
        _count(options, "nodes") or (per_node and -(-_count(options, "ntasks") // per_node)) or 1
    )
    tasks = _count(options, "ntasks") or per_node * nodes
    local = -(-tasks // nodes) or 1
    gpus, hosts = _gpus_on_a_node(options, nodes, local), ",".join(_hosts(nodes))
    variables = {
        **dict.fromkeys(("JOB_ID", "JOBID"), _JOB),
        **dict.fromkeys(("NNODES", "JOB_NUM_NODES"), nodes),
        **dict.fromkeys(("NODELIST", "JOB_NODELIST"), hosts),
        **dict.fromkeys(("NTASKS", "NPROCS"), tasks),
        "JOB_NAME": options.get("job-name", "rankcheck"),
        "NTASKS_PER_NODE": per_node,
        "TASKS_PER_NODE": f"{local}(x{nodes})" if nodes > 1 else local,
        "CPUS_PER_TASK": _count(options, "cpus-per-task"),
        "CPUS_ON_NODE": os.cpu_count(),
        "GPUS_ON_NODE": gpus,
        "GPUS_PER_NODE": options.get("gpus-per-node"),
        "GPUS_PER_TASK": options.get("gpus-per-task"),
        "ARRAY_JOB_ID": "array" in options and _JOB,
        "ARRAY_TASK_ID": "array" in options and re.split(r"\D", options["array"])[0],
        "SUBMIT_DIR": os.getcwd(),
        **dict.fromkeys(("PROCID", "LOCALID", "NODEID"), "0"),
    }
    os.environ.update({f"SLURM_{name}": str(value) for name, value in variables.items() if value})
    os.environ["SLURMD_NODENAME"] = hosts.partition(",")[0]
    if gpus and door.Call({"type": "gpus"}).receive()["has_gpus"]:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus)))
    os.chdir(options.get("chdir", "."))


def _sbatch(words: list[str]) -> int:
    options, rest = _parse(words, "wait")
    if "wrap" in options:
        _allocate(options)
        return subprocess.call(["sh", "-c", options["wrap"]])
    if not rest:
        _allocate(options)
        return subprocess.call(["bash"])
    with open(rest[0], errors="replace") as file:
        first = file.readline()
    command = [*(first[2:].split() if first.startswith("#!") else ["sh"]), os.path.abspath(rest[0])]
    _allocate(_directives(rest[0]) | options)
    return subprocess.call([*command, *rest[1:]])


def _salloc(words: list[str]) -> int:
    options, command = _parse(words)
    file = options.get("rankcheck-batch-file")
    _allocate((_directives(file) if file else {}) | options)
    return subprocess.call(command or ["bash"])


def _start_task(
    command: list[str], task: int, node: int, variables: Options
) -> subprocess.Popen[bytes]:
    place = door.Call({"type": "task", "node": node, "name": f"{door.name}/{task}"}).receive()
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command,
        env={**os.environ, **variables, "TMPDIR": place["tmp"]},
        stdin=subprocess.DEVNULL if task else None,
        preexec_fn=lambda: prctl(_SEAT_REQUEST, ctypes.c_ulong(place["seat"]), 0, 0, 0),
    )


def _srun(words: list[str]) -> int:
    options, command = _parse(words)
    if "SLURM_JOB_ID" not in os.environ:
        _allocate(options)
    job = os.environ
    everywhere = job.get("SLURM_JOB_NODELIST", "").split(",")
    named = [each for each in options.get("nodelist", "").split(",") if each in everywhere]
    hosts = (named or everywhere[_count(options, "relative") :])[: _count(options, "nodes") or None]
    per_node = _count(options, "ntasks-per-node", "tasks-per-node")
    tasks = _count(options, "ntasks") or per_node * len(hosts)
    tasks = tasks or int(job.get("SLURM_NTASKS", len(everywhere))) * len(hosts) // len(everywhere)
    hosts = hosts[:tasks]
    local = -(-tasks // len(hosts))
    own_gpus = _count(options, "gpus-per-task") or _count(dict(job), "SLURM_GPUS_PER_TASK")
    started = []
    for task in range(tasks):
        position, local_task = divmod(task, local)
        variables = {
            **dict.fromkeys(("NTASKS", "NPROCS", "STEP_NUM_TASKS"), tasks),
            **dict.fromkeys(("NNODES", "STEP_NUM_NODES"), len(hosts)),
            "STEP_NODELIST": ",".join(hosts),
            "PROCID": task,
            "LOCALID": local_task,
            "NODEID": position,
            "STEP_ID": 0,
            "LAUNCH_NODE_IPADDR": "127.0.0.1",
        }
        own = {f"SLURM_{name}": str(value) for name, value in variables.items()}
        own["SLURMD_NODENAME"] = hosts[position]
        if own_gpus and job.get("CUDA_VISIBLE_DEVICES"):
            first = local_task * own_gpus
            own["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(first, first + own_gpus)))
        started.append(_start_task(command, task, everywhere.index(hosts[position]), own))
    return max(code if code >= 0 else 128 - code for code in (each.wait() for each in started))


def _scontrol(words: list[str]) -> int:
    if words[:1] != ["show"] or not "".join(words[1:2]).startswith("hostname"):
        return _refuse(words)
    hosts = "".join(words[2:3]) or os.environ.get("SLURM_JOB_NODELIST") or _hosts(1)[0]
    print(hosts.replace(",", "\n"))
    return 0


def _nvidia_smi(words: list[str]) -> int:
    answer = door.Call({"type": "gpus"}).receive()
    if not answer["has_gpus"]:
        sys.exit("nvidia-smi: there is no GPU under --device cpu")
    count = int(os.environ.get("SLURM_GPUS_ON_NODE", answer["count"]))
    options = _parse(words, "list-gpus")[0]
    fields = options.get("query-gpu", "").split(",")
    if "query-gpu" in options and "noheader" not in options.get("format", ""):
        print(", ".join(fields))
    for gpu in range(count):
        known = {"index": gpu, "count": count, "name": "pretended GPU", "uuid": f"GPU-{gpu}"}
        known |= {"gpu_name": known["name"], "memory.total": 81920, "memory.free": 81920}
        row = ", ".join(str(known.get(field, 0)) for field in fields)
        print(row if "query-gpu" in options else f"GPU {gpu}: pretended GPU (UUID: GPU-{gpu})")
    return 0


def _refuse(words: list[str]) -> int:
    sys.exit(f"{shlex.join([sys.argv[1], *words])}: under rankcheck nothing reaches a scheduler")


_PROGRAMS: dict[str, Callable[[list[str]], int]] = {
    "sbatch": _sbatch,
    "salloc": _salloc,
    "srun": _srun,
    "scontrol": _scontrol,
    "nvidia-smi": _nvidia_smi,
}

if __name__ == "__main__":
    try:
        sys.exit(_PROGRAMS.get(sys.argv[1], _refuse)(sys.argv[2:]))
    except OSError as error:
        sys.exit(f"{sys.argv[1]}: {error}")
