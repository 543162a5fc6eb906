"""Makes every small mechanical change to one definition in a Python file."""

import ast
from collections import Counter
from collections.abc import Iterator

_OPERATORS: dict[type[ast.AST], ast.operator] = {
    ast.Add: ast.Sub(),
    ast.Sub: ast.Add(),
    ast.Mult: ast.Add(),
    ast.Div: ast.Mult(),
    ast.FloorDiv: ast.Mult(),
    ast.Mod: ast.FloorDiv(),
}
_COMPARISONS: dict[type[ast.AST], ast.cmpop] = {
    ast.Lt: ast.LtE(),
    ast.LtE: ast.Lt(),
    ast.Gt: ast.GtE(),
    ast.GtE: ast.Gt(),
    ast.Eq: ast.NotEq(),
    ast.NotEq: ast.Eq(),
}
_FUNCTIONS = {"max": "min", "min": "max", "ceil": "floor", "sum": "mean", "mean": "sum"}


def _changes(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Each field of the node that can change, and its new value."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _OPERATORS:
            yield "op", _OPERATORS[type(op)]
        case ast.Compare(ops=ops):
            for at, each in enumerate(ops):
                if type(each) in _COMPARISONS:
                    yield "ops", [*ops[:at], _COMPARISONS[type(each)], *ops[at + 1 :]]
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            yield "value", value + 1
        case ast.Slice():
            yield from ((end, None) for end in ("lower", "upper", "step") if getattr(node, end))
        case ast.Name(id="max" | "min" as name):
            yield "id", _FUNCTIONS[name]
        case ast.Attribute(attr=name) if name in _FUNCTIONS:
            yield "attr", _FUNCTIONS[name]


def _places(node: ast.AST, around: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Every node but a parameter's default, with enough code around it to tell which it is."""
    yield node, node if isinstance(node, (ast.BinOp, ast.AugAssign, ast.Compare)) else around
    is_telling = isinstance(node, (ast.Call, ast.Subscript, ast.BinOp, ast.Compare, ast.Assign))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.arguments):
            yield from _places(child, node if is_telling or isinstance(node, ast.stmt) else around)


def mutants(source: str, name: str) -> Iterator[tuple[str, str]]:
    """The change, in words, and the whole changed source, for the function or class `name`."""
    tree = ast.parse(source)
    seen: Counter[str] = Counter()
    for definition in (each for each in tree.body if getattr(each, "name", None) == name):
        for node, around in list(_places(definition, definition)):
            for field, value in _changes(node):
                before, old = ast.unparse(around), getattr(node, field)
                setattr(node, field, value)
                change, changed = f"{before} -> {ast.unparse(around)}", ast.unparse(tree)
                setattr(node, field, old)
                seen[change] += 1
                yield change + (f" (#{seen[change]})" if seen[change] > 1 else ""), changed
