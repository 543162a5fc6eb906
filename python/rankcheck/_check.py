"""`rankcheck.check`: the command, called from a test."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankcheck import _command

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def shown_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative


def _name_of(subject: Callable[..., Any]) -> str:
    """The name under which another process can import this very object."""
    owner = getattr(subject, "__self__", None)
    if isinstance(owner, type):  # a class method, such as an autograd function's `apply`
        home, name = owner.__module__, f"{owner.__qualname__}.{subject.__name__}"
    else:
        home, name = getattr(subject, "__module__", ""), getattr(subject, "__qualname__", "")
    module: object = sys.modules.get(home)
    file = getattr(module, "__file__", None)
    try:
        is_found = functools.reduce(getattr, name.split("."), module) == subject
    except AttributeError:
        is_found = False
    if not is_found or (home == "__main__" and not (file and os.path.isfile(file))):
        raise ValueError(
            f"each rank imports the subject by name, and {subject!r} has none to be imported by. "
            "Define it at the top level of a file, or pass 'module:name'; fix its arguments with "
            "args={...}"
        )
    if not file or not file.endswith(".py") or "-packages" in file:
        return f"{home}:{name}"
    # A test module may have no name that imports, and a path makes the replay command work too.
    return f"{shown_path(file)}:{name}"


def _contract_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_contract_value, value))
    return str(value).removeprefix("torch.")  # for dtypes


def _pairs(values: Mapping[str, Any] | None) -> Iterable[str]:
    for name, value in (values or {}).items():
        try:
            yield f"{name}={json.dumps(value, allow_nan=False)}"
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"'{name}' must be plain data, as in JSON ({error}); check a wrapper that passes it"
            ) from None


def flags_for(
    options: Mapping[str, object], args: Mapping[str, Any] | None, fix: Mapping[str, Any] | None
) -> dict[str, list[str]]:
    """Each flag that is needed, with its values."""
    flags = {f"--{name}": [str(value)] for name, value in options.items() if value is not None}
    flags |= {"--arg": [*_pairs(args)], "--fix": [*_pairs(fix)]}
    return {flag: values for flag, values in flags.items() if values}


def access_flags(writable: Paths, in_place: bool, network: bool) -> dict[str, list[str]]:
    paths = [writable] if isinstance(writable, (str, os.PathLike)) else writable
    flags = {
        "--writable": [os.fspath(path) for path in paths],
        "--in-place": [""] * in_place,
        "--network": [""] * network,
    }
    return {flag: values for flag, values in flags.items() if values}


def demand_flags(require: str | Iterable[str], strict: bool) -> dict[str, list[str]]:
    names = [require] if isinstance(require, str) else list(require)
    flags = {"--require": names, "--strict": [""] * strict}
    return {flag: values for flag, values in flags.items() if values}


def check(
    kind: str,
    subject: str | Callable[..., Any] | None = None,
    *,
    args: Mapping[str, Any] | None = None,
    fix: Mapping[str, Any] | None = None,
    cases: int | None = None,
    max_world: int | None = None,
    seed: int | str | None = None,
    timeout: float | None = None,
    group: str | None = None,
    device: str | None = None,
    backend: str | None = None,
    labels_file: str | os.PathLike[str] | None = None,
    column: str | int | None = None,
    argv: Iterable[object] = (),
    command: Iterable[object] = (),
    steps: int | None = None,
    budget: float | None = None,
    set: Mapping[str, object] | None = None,
    one_process_with: str | None = None,
    resume_with: str | None = None,
    writable: Paths = (),
    in_place: bool = False,
    network: bool = False,
    require: str | Iterable[str] = (),
    strict: bool = False,
    **contract: object,
) -> dict[str, Any]:
    """Searches for faults in `subject`, as `rankcheck check KIND SUBJECT` does.

    `subject` is a name such as "mylib.dist:gather", or a function or class from the top level of a
    module. The ranks import it afresh in this interpreter, so they do not see patches made here.
    The named options are the command's flags. Other keywords are contract keys, with `_` for `-`.
    A `seed` that is a word, such as "global", is a sampler's contract key. For a script, `subject`
    is its path and `argv` its arguments; or else `command` has the words that launch it.

    Returns the check's entry in the JSON report if it passes. Raises AssertionError, with the
    command's report, if it fails or is inconclusive; and ValueError for wrong usage or a subject
    that cannot be loaded.
    """
    __tracebackhide__ = True
    if isinstance(argv, str):
        raise ValueError('argv is a list of words, such as ["--epochs", "2"]')
    if isinstance(command, str):
        raise ValueError('command is a list of words, such as ["bash", "launch.sh"]')
    words = [*map(str, command)]
    if (subject is None) != bool(words) or (words and kind != "script"):
        raise ValueError("give either a subject or, for a script, a command")
    operands = (
        []
        if subject is None
        else [kind, subject if isinstance(subject, str) else _name_of(subject)]
    )
    if kind != "script" and steps is not None:  # a loss's contract key
        contract["steps"], steps = steps, None
    if isinstance(seed, str) and seed.isalpha():
        contract["seed"], seed = seed, None
    options = {
        "python": sys.executable,
        "cases": cases,
        "max-world": max_world,
        "seed": seed,
        "timeout": timeout,
        "group": group,
        "device": device,
        "backend": backend,
        "labels": labels_file and os.fspath(labels_file),
        "column": column,
        "steps": steps,
        "budget": budget,
        "one-process-with": one_process_with,
        "resume-with": resume_with,
    }
    flags = flags_for(options, args, fix) | access_flags(writable, in_place, network)
    flags |= demand_flags(require, strict)
    flags["--set"] = [f"{name}={value!r}" for name, value in (set or {}).items()]
    outcome = _command.run_check(
        [
            *operands,
            *(
                f"{flag}={value}" if value else flag
                for flag, values in flags.items()
                for value in values
            ),
            *(
                f"--contract={k.replace('_', '-')}={_contract_value(v)}"
                for k, v in contract.items()
            ),
            "--",
            *words,
            *map(str, argv),
        ]
    )
    if outcome.code == _command.WRONG_USAGE:
        raise ValueError(outcome.text.removeprefix("rankcheck: "))
    if outcome.report is None or not outcome.passed:
        verdict = "failed" if outcome.code == 1 else "is inconclusive"
        raise AssertionError(f"the check {verdict}\n{outcome.text}")
    return outcome.report
