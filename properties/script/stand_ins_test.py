"""Kernels that only a GPU has: their stand-ins, a user's own, and those that have none."""

import pytest

ONE_RUN = ("--fix=world=2", "--fix=nodes=1", "--group=sim")
HEAD = """\
    import os, torch, torch.distributed as dist
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    x = torch.ones(2, 4, 2, 8, device="cuda", requires_grad=True)
"""
OPERATORS = """\
    for name in ("first", "second"):
        torch.library.define(f"mine::{name}", "(Tensor x) -> Tensor")
        torch.library.register_fake(f"mine::{name}")(torch.empty_like)
    y = torch.ops.mine.first(x)
    y = torch.ops.mine.second(y)
    y.sum().backward()
    dist.barrier()
"""


def check(project, *parts):
    project.write("train.py", HEAD, *parts)
    return project.check("train.py", *ONE_RUN)


def test_all_obstacles_of_a_run_are_named_with_their_lines(project):
    done = check(project, OPERATORS, "torch.cuda.current_blas_handle()\n")
    assert done.returncode == 3, done.stdout
    for words in ("mine.first, at train.py:8", "mine.second, at train.py:9", "current_blas_handle"):
        assert words in done.stdout


def test_an_obstacle_that_the_script_catches_is_no_pass(project):
    caught = """\
        torch.library.define("mine::hidden", "(Tensor x) -> Tensor")
        try:
            torch.ops.mine.hidden(x)
        except NotImplementedError:
            dist.barrier()
    """
    done = check(project, caught)
    assert done.returncode == 3 and "mine.hidden" in done.stdout


def test_a_user_adds_stand_ins_in_one_file(project):
    project.write(
        "rankcheck_stand_ins.py",
        """
        STAND_INS = {
            "mine::first": lambda x: 2 * x,
            "mine::second": lambda x: x + 1,
            "fused_ops.cuda:square": lambda x: x * x,
        }
        """,
    )
    uses = (
        "from fused_ops.cuda import square\nassert square(y).mean() == 9 and x.grad.mean() == 2\n"
    )
    done = check(project, OPERATORS, uses)
    assert done.returncode == 0, done.stdout
    used = ["fused_ops.cuda:square", "mine::first", "mine::second"]
    assert done.report["pretended"]["stand_ins"] == used and "mine::first" in done.stdout


def test_a_stand_in_that_raises_blames_nobody(project):
    project.write("rankcheck_stand_ins.py", "STAND_INS = {'mine::first': lambda x: 1 / 0}")
    done = check(project, OPERATORS)
    assert done.returncode == 3 and "whose stand-in raised ZeroDivisionError" in done.stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("STAND_INS = {", "raised SyntaxError"),
        ("stand_ins = {}", "must define STAND_INS"),
        ("STAND_INS = {'a.b': abs}", "'a.b' must be 'module:name'"),
    ],
)
def test_a_bad_file_of_stand_ins_is_refused(project, text, words):
    project.write("rankcheck_stand_ins.py", text)
    done = check(project, "dist.barrier()\n")
    assert done.returncode == 2 and words in done.stderr


def test_flash_attention_need_not_be_installed(project):
    uses = """\
        from flash_attn import flash_attn_func, flash_attn_varlen_qkvpacked_func
        q = torch.randn_like(x).requires_grad_()
        plain = torch.nn.functional.scaled_dot_product_attention(
            *[q.transpose(1, 2)] * 3, is_causal=True
        ).transpose(1, 2)
        ends = torch.tensor([0, 4, 8], dtype=torch.int32, device="cuda")
        packed = torch.stack([q.flatten(0, 1)] * 3, 1)
        for own in (
            flash_attn_func(q, q, q, causal=True),
            flash_attn_varlen_qkvpacked_func(packed, ends, 4, causal=True).view_as(q),
        ):
            torch.testing.assert_close(own, plain)
            gradients = (torch.autograd.grad(y.sin().sum(), q, None, True) for y in (own, plain))
            torch.testing.assert_close(*gradients)
        dist.barrier()
    """
    done = check(project, uses)
    assert done.returncode == 0, done.stdout
    assert "flash_attn:flash_attn_func" in done.report["pretended"]["stand_ins"]


def test_the_fused_adam_of_other_libraries_steps_as_torchs_does(project):
    uses = """\
        from amp_C import multi_tensor_adam
        own, first, second = x.detach().clone(), torch.zeros_like(x), torch.zeros_like(x)
        optimizer = torch.optim.AdamW([x], 0.1, weight_decay=0.2)
        for step in (1, 2):
            x.grad = torch.full_like(x, step / 3)
            optimizer.step()
            lists = [[x.grad], [own], [first], [second]]
            multi_tensor_adam(0, None, lists, 0.1, 0.9, 0.999, 1e-8, step, 1, 1, 0.2)
        torch.testing.assert_close(own, x.detach())
        dist.barrier()
    """
    assert check(project, uses).returncode == 0


def test_layers_are_not_swapped_for_downloaded_kernels(project):
    project.write("kernels.py", "def kernelize(model, mode):\n    raise OSError('it downloads')\n")
    uses = """\
        from kernels import kernelize
        kernelize(torch.nn.Linear(8, 8).cuda(), mode="training")(x).sum().backward()
        dist.barrier()
    """
    done = check(project, uses)
    assert done.returncode == 0, done.stdout
    assert done.report["pretended"]["stand_ins"] == ["kernels:kernelize"]


def test_no_compiler_is_started_for_a_kernel_that_cannot_run(project):
    builds = """\
        from torch.utils.cpp_extension import load
        extension = load("fused", ["fused.cu"])  # There is no such file for a compiler to read.
        dist.barrier()
        extension.forward(x)
    """
    done = check(project, builds)
    assert done.returncode == 3 and "the kernel fused.forward, at train.py:8" in done.stdout
