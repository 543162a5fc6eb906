"""Python's simulated group gives what Gloo gives, on random sequences of calls."""

import json
import random
import subprocess
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional


def step(draw, rank, world):
    """Makes one call, which all ranks draw alike, and returns what it gave."""
    dtype = draw.choice([torch.float32, torch.bfloat16, torch.int64, torch.uint8])
    rows, root, is_async = draw.randint(1, 3), draw.randrange(world), draw.random() < 0.5
    op = draw.choice([dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.MIN])
    parts = [(torch.arange(rows) + 3 * rank + other).to(dtype) for other in range(world)]
    x, joined, out = parts[0].clone(), torch.cat(parts), [torch.zeros_like(p) for p in parts]
    whole, on_root = torch.zeros_like(joined), rank == root

    def ring():
        if world > 1:
            ops = [(dist.isend, x, (rank + 1) % world), (dist.irecv, out[0], (rank - 1) % world)]
            for work in dist.batch_isend_irecv([dist.P2POp(*each) for each in ops]):
                work.wait()

    def from_any():
        if world > 1 and rank == 0:
            out[1].fill_(dist.recv(out[0], tag=7))
        elif rank == 1:
            dist.send(x, 0, tag=7)

    def subgroup():
        members = sorted({root, world - 1})
        group = dist.new_group(members)
        if rank in members:
            dist.broadcast(x, members[-1], group)
            dist.destroy_process_group(group)

    def objects():
        gathered, sent, mine = [None] * world, [{"from": rank}], [None]
        dist.all_gather_object(gathered, "x" * rank)
        dist.broadcast_object_list(sent, root)
        dist.scatter_object_list(mine, gathered if on_root else None, root)
        dist.gather_object(mine, gathered if on_root else None, root)
        x.fill_(len(repr((gathered, sent, mine))))

    def reduce():
        dist.reduce(x, root, op)
        x.mul_(on_root)  # Gloo leaves anything on the other ranks.

    def functionals():
        whole.copy_(functional.all_gather_tensor(x, 0, dist.group.WORLD))
        x.copy_(functional.all_reduce(x, "sum", dist.group.WORLD))

    calls = [
        lambda: dist.all_reduce(x, op, async_op=is_async),
        lambda: dist.broadcast(x, root, async_op=is_async),
        lambda: dist.all_gather(out, x, async_op=is_async),
        lambda: dist.all_gather_into_tensor(whole, x, async_op=is_async),
        lambda: dist.reduce_scatter(x, parts, op, async_op=is_async),
        lambda: dist.reduce_scatter_tensor(x, joined, op, async_op=is_async),
        lambda: dist.all_to_all(out, parts, async_op=is_async),
        lambda: dist.all_to_all_single(whole, joined, async_op=is_async),
        lambda: dist.gather(x, out if on_root else None, root, async_op=is_async),
        lambda: dist.scatter(x, parts if on_root else None, root, async_op=is_async),
        lambda: dist.barrier(async_op=is_async),
        *(ring, from_any, subgroup, objects, reduce, functionals),
    ]
    if work := draw.choice(calls)():
        work.wait()
    return [tensor.tolist() for tensor in (x, whole, *out)]


def logging_subject(x, log):
    """An all_gather that first runs a random sequence, and writes down what it saw."""
    rank, world = dist.get_rank(), dist.get_world_size()
    draw = random.Random(world)
    path = Path(f"{log}-{world}-{rank}.json")
    if not path.exists():
        path.write_text(json.dumps([step(draw, rank, world) for _ in range(150)]))
    parts = [x.new_empty(len(x)) for _ in range(world)]
    dist.all_gather(parts, x.contiguous())
    return torch.cat(parts)


def test_random_sequences_give_the_same_on_sim_and_gloo(tmp_path):
    for group in ("sim", "gloo"):
        command = f"rankcheck check all_gather {__file__}:logging_subject --cases=15 --timeout=120"
        flags = [f"--group={group}", f'--arg=log="{group}"', "--json=report.json"]
        subprocess.run([*command.split(), *flags], cwd=tmp_path, check=True)
        cases = json.loads((tmp_path / "report.json").read_text())["checks"][0]["cases"]
        assert cases[group] == sum(cases.values())
    logs = sorted(tmp_path.glob("sim-*.json"))
    assert len(logs) == 1 + 2 + 3
    for log in logs:
        assert log.read_text() == log.with_name(log.name.replace("sim", "gloo")).read_text()
