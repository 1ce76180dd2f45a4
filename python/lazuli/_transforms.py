"""Derivatives and batches of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lazuli import _core
from lazuli._core import ndarray
from lazuli._trees import Traced, arrays_like, flatten, unflatten
from lazuli._types import converted
from lazuli._views import moveaxis

__all__ = [
    "checkpoint",
    "custom_vjp",
    "grad",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

Function = Callable[..., Any]


def value_and_grad(function: Function, argnums: int | tuple[int, ...] = 0) -> Function:
    """A function that returns the result of `function`, and its gradient by these arguments.

    That result is a loss with no axes, or a tuple that starts with one.
    """
    chosen = (argnums,) if isinstance(argnums, int) else tuple(argnums)

    @functools.wraps(function, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        def of_chosen(values: list[Any]) -> Any:
            every = list(args)
            for i, value in zip(chosen, values, strict=True):
                every[i] = value
            return function(*every, **kwargs)

        arrays, form = flatten([args[i] for i in chosen])
        traced = Traced(of_chosen, form)
        (loss, more), slopes = _core.value_and_grad(traced, arrays)
        gradients = tuple(unflatten(form, slopes))
        return unflatten(traced.result, [loss, *more]), gradients[0] if isinstance(
            argnums, int
        ) else gradients

    return both


def grad(function: Function, argnums: int | tuple[int, ...] = 0) -> Function:
    """A function that returns only the gradient of `value_and_grad`."""
    both = value_and_grad(function, argnums)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return both(*args, **kwargs)[1]

    return gradient


def vjp(function: Function, x: Any, cotangent: Any) -> tuple[Any, Any]:
    """`function(x)`, and `cotangent` times its Jacobian, in the form of `x`."""
    arrays, form = flatten(x)
    cotangents, result = flatten(cotangent)
    traced = Traced(lambda own: arrays_like(result, function(own), "the result"), form)
    values, slopes = _core.vjp(traced, arrays, cotangents)
    return unflatten(result, values), unflatten(form, slopes)


def jvp(function: Function, x: Any, tangent: Any) -> tuple[Any, Any]:
    """`function(x)`, and its Jacobian times `tangent`, in the form of the result."""
    arrays, form = flatten(x)
    tangents = [
        converted(t, a.dtype)
        for t, a in zip(arrays_like(form, tangent, "the tangent"), arrays, strict=True)
    ]
    traced = Traced(function, form)
    values, slopes = _core.jvp(traced, arrays, tangents)
    return unflatten(traced.result, values), unflatten(traced.result, slopes)


def stop_gradient(value: Any) -> Any:
    """The same arrays, which derivatives take for constants."""
    arrays, form = flatten(value)
    return unflatten(form, _core.stop_gradient(arrays))


def custom_vjp(function: Function, rule: Function) -> Function:
    """`function`, of one argument, whose `vjp` is `rule(x, result, cotangent)`."""

    @functools.wraps(function, updated=())
    def ruled(x: Any) -> Any:
        arrays, form = flatten(x)
        traced = Traced(function, form)

        def on_arrays(
            own: list[ndarray], results: list[ndarray], cotangents: list[ndarray]
        ) -> list[ndarray]:
            given = rule(
                unflatten(form, own), *(unflatten(traced.result, y) for y in (results, cotangents))
            )
            return arrays_like(form, given, "the rule's result")

        outputs = _core.custom_vjp(traced, on_arrays, arrays)
        return unflatten(traced.result, outputs)

    return ruled


def checkpoint(function: Function) -> Function:
    """`function`, whose inner values a gradient computes again instead of keeping them."""

    @functools.wraps(function, updated=())
    def again(*args: Any, **kwargs: Any) -> Any:
        arrays, form = flatten((args, kwargs), ())
        traced = Traced(lambda own: function(*own[0], **own[1]), form)
        outputs = _core.checkpoint(traced, arrays)
        return unflatten(traced.result, outputs)

    return again


def vmap(
    function: Function, in_axes: int | tuple[int | None, ...] = 0, out_axes: int = 0
) -> Function:
    """A function that applies `function` to each slice of its arguments, and stacks the results.

    `in_axes` is one axis for all arguments, or one for each. With None, each slice gets all of it.
    """

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes = (in_axes,) * len(args) if isinstance(in_axes, int) else in_axes
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} axes for {len(args)} arguments")
        batches = {}
        for i, axis in enumerate(axes):
            if axis is not None:
                parts, own = flatten(args[i])
                batches[i] = unflatten(own, (moveaxis(x, axis, 0) if axis else x for x in parts))
        arrays, form = flatten(batches)
        traced = Traced(
            lambda own: function(*(own.get(i, x) for i, x in enumerate(args)), **kwargs), form
        )
        outputs = _core.vmap(traced, arrays, out_axes)
        return unflatten(traced.result, outputs)

    return mapped
