"""Loops and branches that are part of the graph. A state keeps its form, shapes and types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lazuli import _core
from lazuli._core import ndarray
from lazuli._trees import NUMBER, Form, Traced, arrays_like, as_parameters, flatten, unflatten
from lazuli._types import as_array

__all__ = ["cond", "fori_loop", "scan", "while_loop"]

Function = Callable[..., Any]
_STATE = "the next state"


def scan(body: Function, initial: Any, xs: Any) -> tuple[Any, Any]:
    """Runs `state, y = body(state, x)` for each slice of `xs`, or for each `x` below an integer.

    It returns the last state, and the stacked `y`.
    """
    states, form = flatten(initial)
    slices, slice_form = flatten(xs)
    row_form: Form = None

    def step(own: list[ndarray], x: list[ndarray]) -> tuple[list[ndarray], list[ndarray]]:
        nonlocal row_form
        state, y = body(unflatten(form, own), as_parameters(slice_form, x))
        if any(part._writes for part in x):
            raise ValueError("the body writes to its slice of xs; return the new row instead")
        rows, row_form = flatten(y)
        return arrays_like(form, state, _STATE), rows

    last, stacked = (
        _core.scan_steps(step, states, xs) if type(xs) is int else _core.scan(step, states, slices)
    )
    return unflatten(form, last), unflatten(row_form, stacked)


def fori_loop(lower: Any, upper: Any, body: Function, initial: Any) -> Any:
    """Runs `state = body(i, state)` for each `i` from `lower` up to but not including `upper`."""
    states, form = flatten(initial)

    def step(i: ndarray, own: list[ndarray]) -> list[ndarray]:
        return arrays_like(form, body(as_parameters(NUMBER, [i]), unflatten(form, own)), _STATE)

    return unflatten(form, _core.fori_loop(lower, upper, step, states))


def while_loop(condition: Function, body: Function, initial: Any) -> Any:
    """Runs `state = body(state)` for as long as `condition(state)` holds."""
    states, form = flatten(initial)
    last = _core.while_loop(
        lambda own: as_array(condition(unflatten(form, own))),
        lambda own: arrays_like(form, body(unflatten(form, own)), _STATE),
        states,
    )
    return unflatten(form, last)


def cond(predicate: Any, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands)` if the predicate holds, and else `if_false(*operands)`."""
    arrays, form = flatten(operands, ())
    result: Form = None

    def branch(function: Function) -> Traced:
        def run(own: tuple[Any, ...]) -> list[ndarray]:
            nonlocal result
            value = function(*own)
            if result is None:
                result = flatten(value)[1]
            return arrays_like(result, value, "the result of each branch")

        return Traced(run, form)

    outputs = _core.cond(as_array(predicate), branch(if_true), branch(if_false), arrays)
    return unflatten(result, outputs)
