"""The parameters of a class whose constructor hands *args and **kwargs on to its base class."""

from __future__ import annotations

import ast
import inspect
import textwrap
from inspect import Parameter
from typing import Any


def _call_to_base(constructor: Any, keywords: str) -> ast.Call | None:
    """The constructor's `super().__init__(..., **keywords)`, if that is their only use."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor)))))
    except (OSError, TypeError, SyntaxError):
        return None
    if sum(isinstance(node, ast.Name) and node.id == keywords for node in nodes) != 1:
        return None
    for node in nodes:
        if isinstance(node, ast.Call) and any(
            keyword.arg is None and ast.unparse(keyword.value) == keywords
            for keyword in node.keywords
        ):
            called = ast.unparse(node.func)
            return node if called.startswith("super(") and called.endswith(".__init__") else None
    return None


def _parameters(constructors: list[Any]) -> list[Parameter]:
    own = list(inspect.signature(constructors[0]).parameters.values())[1:]
    if len(constructors) == 1 or not own or own[-1].kind != Parameter.VAR_KEYWORD:
        return own
    call = _call_to_base(constructors[0], own[-1].name)
    if call is None:
        return own
    base = _parameters(constructors[1:])
    by_position = sum(not isinstance(argument, ast.Starred) for argument in call.args)
    settled = {each.name for each in own + base[:by_position]}
    settled |= {keyword.arg for keyword in call.keywords if keyword.arg}
    inherited = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for each in base
        if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        and each.name not in settled
    ]
    return [*own[:-1], *inherited, own[-1]]


def constructor_parameters(cls: type) -> list[Parameter] | None:
    """None if the class's own signature says it all."""
    found = (vars(base).get("__init__") for base in cls.__mro__)
    constructors = [each for each in found if inspect.isfunction(each)]
    if len(constructors) < 2:
        return None
    parameters = _parameters(constructors)
    return parameters if len(parameters) > len(_parameters(constructors[:1])) else None
