"""Functions that are recorded once, and then run straight from their plan."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import ndarray
from lazuli._trees import ARRAY, Form, as_parameters, flatten, leaves_of, unflatten

_MOST_FORMS = 1024
_PARAMETERS = (float, complex)


class _Numbering:
    """Gives each distinct value a number. The first is 0."""

    def __init__(self, first: Any) -> None:
        self.values, self._numbers = {0: first}, {first: 0}
        self._count = iter(range(1, sys.maxsize))

    def number(self, value: Any) -> int:
        number = self._numbers.get(value)
        if number is None:
            number = next(self._count)
            self.values[number], self._numbers[value] = value, number
        return number


class _Plans:
    """The plans of one function, and the forms of its arguments and its results."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.core = _core.Plans()
        self.arguments = _Numbering(None)  # 0 is for arguments that are all arrays.
        self.results = _Numbering((ARRAY, ()))  # With the arguments that it writes to.

    def __call__(self, number: int, arrays: list[ndarray]) -> tuple[list[ndarray], int]:
        form = self.arguments.values[number]
        args, kwargs = (arrays, {}) if form is None else as_parameters(form, arrays)
        outputs, result = flatten(self.function(*args, **kwargs))
        if not {id(x) for x in leaves_of((args, kwargs), _PARAMETERS) if type(x) is ndarray} <= {
            *map(id, arrays + outputs)
        }:
            raise ValueError(
                "the function puts a new array into a list or a dict of its caller; "
                "return it, or write into the old one with [...]"
            )
        written = tuple(i for i, x in enumerate(arrays) if x._writes)
        return outputs + [arrays[i] for i in written], self.results.number((result, written))


def _overlap(a: Any, b: Any) -> bool:
    if type(a) is ndarray and type(b) is ndarray:
        return a._cell == b._cell
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b)


def _write_back(given: list[Any], written: tuple[int, ...], values: list[ndarray]) -> None:
    if any(_overlap(given[i], x) for i in written for j, x in enumerate(given) if i != j):
        raise ValueError("the function writes to an argument that shares its memory with another")
    for i, value in zip(written, values, strict=True):
        given[i][...] = value


class Compiled:
    """What `compile` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._plans = _Plans(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        plans = self._plans
        ran = None if kwargs else plans.core.run_plain(plans, args)
        if type(ran) is ndarray:
            return ran
        if ran is None:
            if len(plans.arguments.values) > _MOST_FORMS:
                plans = self._plans = _Plans(plans.function)
            arrays, form = flatten((args, kwargs), _PARAMETERS)
            ran = plans.core.run(plans, plans.arguments.number(form), arrays)
        outputs, number = ran
        result: Form
        result, written = plans.results.values[number]
        if written:
            _write_back(leaves_of((args, kwargs), _PARAMETERS), written, outputs[-len(written) :])
        return unflatten(result, outputs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_decorated = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_decorated else (Compiled, (self._plans.function,))


def compile(function: Callable[..., Any]) -> Compiled:
    """Traces `function` once for each set of shapes and types, and from then on runs its plan.

    Arguments and results are arrays, or tuples, lists and dicts of them. A float is a parameter of
    the plan. Any other value, an integer too, is part of the signature. Writes to an argument reach
    the caller. What the function captures is frozen when it is traced.
    """
    return Compiled(function)
