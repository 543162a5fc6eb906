"""Replaces the values of a script's assignments, for --set."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator
from types import CodeType

from ...base.loading import LoadError, suggest

_OF_TOML = {"true": "True", "false": "False"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _parse(file: str) -> ast.Module:
    with open(file, "rb") as source:
        return ast.parse(importlib.util.decode_source(source.read()), file)


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _assignments(node: ast.AST, owner: str = "") -> Iterator[tuple[ast.stmt, str]]:
    """Those outside functions, each with the names of the classes that it is in."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign) or (isinstance(child, ast.AnnAssign) and child.value):
            yield child, owner
        elif isinstance(child, ast.ClassDef):
            yield from _assignments(child, f"{owner}{child.name}.")
        elif not isinstance(child, (*_FUNCTIONS, ast.expr)):
            yield from _assignments(child, owner)


def _value(text: str, before: ast.expr, tree: ast.Module) -> ast.expr:
    """It is Python if it can be, and otherwise a string. One in place of a string stays that."""
    try:
        value = ast.parse(_OF_TOML.get(text, text).strip(), mode="eval").body
    except SyntaxError:
        return ast.Constant(text)
    is_text = isinstance(value, ast.Constant) and isinstance(value.value, str | None)
    was_text = isinstance(before, ast.Constant) and isinstance(before.value, str)
    if (was_text and not is_text) or not _names_in(value) <= _names_in(tree):
        return ast.Constant(text)
    return value


class Settings:
    def __init__(self, values: dict[str, str]) -> None:
        self._values = values
        self._found: set[str] = set()  # the names that this process's script assigns

    def applied_to(self, code: CodeType) -> CodeType:
        if not self._values:
            return code
        return compile(
            self._edit(_parse(code.co_filename)), code.co_filename, "exec", dont_inherit=True
        )

    def require_found_in(self, file: str) -> None:
        if self._values:
            try:
                self._edit(_parse(file))
            except (SyntaxError, ValueError):  # It is told of as the script starts.
                return
        self.require_found()

    def require_found(self) -> None:
        for name in self._values.keys() - self._found:
            raise LoadError(
                f"--set {name} matches no assignment at the top level of the script, or in a class "
                f"there{suggest(name, self._found)}"
            )

    def _edit(self, tree: ast.Module) -> ast.Module:
        for statement, owner in _assignments(tree):
            assert isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value
            for target in (
                statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            ):
                statement.value = self._replaced(target, statement.value, owner, tree)
        return tree

    def _replaced(
        self, target: ast.expr, value: ast.expr, owner: str, tree: ast.Module
    ) -> ast.expr:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            if len(target.elts) == len(value.elts):
                pairs = zip(target.elts, value.elts, strict=True)
                value.elts = [self._replaced(*pair, owner, tree) for pair in pairs]
            return value
        name = ast.unparse(target)
        # As in `size = size // world`, one that reads the name only adjusts what was set.
        if name in map(ast.unparse, (x for x in ast.walk(value) if isinstance(x, type(target)))):
            return value
        self._found.add(owner + name)
        if owner + name not in self._values:
            return value
        new = _value(self._values[owner + name], value, tree)
        for part in ast.walk(new):
            ast.copy_location(part, value)
        return new
