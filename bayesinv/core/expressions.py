"""Arithmetic on named arrays, as written in prior files. The text is parsed, never executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from bayesinv.core.errors import InputError

MAX_LENGTH = 1000
FUNCTIONS = {
    **dict.fromkeys(["abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh"], 1),
    "minimum": 2,
    "maximum": 2,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
}

_Node = Callable[[Mapping[str, Any], ModuleType], Any]


class Expression:
    """A number, or a formula in numbers, names, ``pi``, ``+ - * / **`` and `FUNCTIONS`.

    A ``condition`` compares such formulas with ``< <= > >=``, joined by ``and`` and ``or``.

    >>> Expression("0 < a**2 <= 4", condition=True)({"a": np.array([1.0, 3.0])})
    array([ True, False])
    """

    def __init__(self, source: float | str, *, condition: bool = False) -> None:
        text = " ".join(str(source).split())
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"a formula may have {MAX_LENGTH} characters; name its parts in [definitions]"
            )
        self.names: set[str] = set()
        try:
            tree = ast.parse(text, mode="eval").body
            self._evaluate = self._condition(tree) if condition else self._arithmetic(tree)
            self.text = ast.unparse(tree)
            with np.errstate(all="ignore"):
                if not (self.names or np.isfinite(self({}))):
                    raise InputError(f"{self.text} has no valid value; give a finite number")
        except (SyntaxError, RecursionError, OverflowError):
            raise InputError(f"cannot read the formula {text!r}; check its brackets") from None

    def __call__(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Evaluate with the functions of ``xp``: numpy, or a module that mirrors it."""
        return self._evaluate(values, xp)

    def __repr__(self) -> str:
        return self.text

    def _condition(self, node: ast.expr) -> _Node:
        match node:
            case ast.BoolOp(op, parts):
                tests, join = [self._condition(part) for part in parts], _OPERATORS[type(op)]
            case ast.Compare(first, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                sides = [self._arithmetic(side) for side in (first, *rest)]
                tests = [_apply(op, *sides[i : i + 2]) for i, op in enumerate(ops)]
                join = operator.and_
            case _:
                raise InputError(f"{ast.unparse(node)!r} must compare with <, <=, > or >=")
        return lambda values, xp: reduce(join, (test(values, xp) for test in tests))

    def _arithmetic(self, node: ast.expr) -> _Node:
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                number = np.float64(value)
                return lambda values, xp: number
            case ast.Name("pi"):
                return self._arithmetic(ast.Constant(math.pi))
            case ast.Name(name):
                self.names.add(name)
                return lambda values, xp: values[name]
            case ast.UnaryOp(ast.USub() as sign, operand):
                return _apply(sign, self._arithmetic(operand))
            case ast.BinOp(left, ast.Pow(), ast.Constant(3)):  # much faster than a general power
                base = self._arithmetic(left)
                return lambda values, xp: (x := base(values, xp)) * x * x
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _apply(op, self._arithmetic(left), self._arithmetic(right))
            case ast.Call(ast.Name(name), args, []) if FUNCTIONS.get(name) == len(args):
                parts = [self._arithmetic(arg) for arg in args]
                return lambda values, xp: getattr(xp, name)(*(part(values, xp) for part in parts))
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed in a formula; use numbers, names, + - * /, "
            f"** for powers, and {', '.join(FUNCTIONS)}"
        )


def _apply(op: ast.AST, left: _Node, right: _Node | None = None) -> _Node:
    function = _OPERATORS[type(op)]
    if right is None:
        return lambda values, xp: function(left(values, xp))
    return lambda values, xp: function(left(values, xp), right(values, xp))
