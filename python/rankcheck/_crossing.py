"""Carries a test's body and its fixtures' values to the ranks, which are other processes."""

import base64
import importlib
import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any


class CannotCross(Exception):
    """The message is for the user."""


def _function(
    code: bytes, home: str, added: dict[str, Any], cells: list[Any], defaults: Any, named: Any
) -> Callable[..., Any]:
    space = vars(importlib.import_module(home))
    space.update(added)
    closure = tuple(map(types.CellType, cells))
    function = types.FunctionType(marshal.loads(code), space, None, defaults, closure)
    function.__kwdefaults__ = named
    return function


class _Pickler(pickle.Pickler):
    """Also takes modules, and the functions that a rank could not find by their names."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if not isinstance(value, types.FunctionType):
            return NotImplemented
        found: Any = sys.modules.get(value.__module__)
        for name in value.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is value:
            return NotImplemented
        space = value.__globals__
        # What pytest's rewritten asserts refer to.
        added = {name: each for name, each in space.items() if name.startswith("@")}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        code = marshal.dumps(value.__code__)
        return _function, (
            code,
            space["__name__"],
            added,
            cells,
            value.__defaults__,
            value.__kwdefaults__,
        )


def _instance(cls: type, attributes: dict[str, Any]) -> object:
    made = cls()
    vars(made).update(attributes)
    return made


class _Self:
    """A test's own instance, without what its runner has put there."""

    def __init__(self, instance: object) -> None:
        self._instance = instance

    def __reduce__(self) -> tuple[Any, ...]:
        public = {k: v for k, v in vars(self._instance).items() if not k.startswith("_")}
        return _instance, (type(self._instance), public)


def _pickled(what: str, value: object) -> str:
    file = io.BytesIO()
    try:
        _Pickler(file).dump(value)
    except Exception as error:
        raise CannotCross(
            f"{what} cannot cross to the ranks. They are other processes, and get a pickled copy, "
            f"but: {error}. Make it in the test's body, or pass what it is made from."
        ) from None
    return base64.b64encode(file.getvalue()).decode()


def pack(module: str, given: object, values: dict[str, Any]) -> dict[str, Any]:
    """`module` is the name that the test's file has here. `given` is None if a rank can find it."""
    return {
        "module": module,
        "given": _pickled("something that the test refers to", given),
        "values": [
            [
                name,
                _pickled(
                    f"'{name}', a {type(value).__name__},",
                    _Self(value) if name == "self" else value,
                ),
            ]
            for name, value in values.items()
        ],
    }


def libraries() -> dict[str, str]:
    """The modules that this process has imported, with their files. The ranks will likely too."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in sys.stdlib_module_names or name.endswith("__main__"):
            continue
        # A lazy module would load at any other way of asking.
        spec = (
            object.__getattribute__(module, "__dict__").get("__spec__")
            if isinstance(module, types.ModuleType)
            else None
        )
        if spec is not None and spec.name == name and spec.has_location:
            found[name] = spec.origin
    return found
