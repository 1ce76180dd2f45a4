"""Takes tuples, lists and dicts apart into their arrays, and puts them together again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from lazuli._core import ndarray
from lazuli._types import WRITABLE, as_array

# Hashable. It is a leaf, ("static", type, value), or (type, keys, the forms of the parts).
Form: TypeAlias = Any
ARRAY, NUMBER, BOX = _LEAVES = "array", "number", "box"  # A box has no axes, but can be written to.


def _form_of(tree: Any, numbers: tuple[type, ...], leaf: Callable[[Any], Form]) -> Form:
    if isinstance(tree, ndarray | np.ndarray | np.number | np.bool_) or type(tree) in numbers:
        return leaf(tree)
    if isinstance(tree, dict):
        return type(tree), tuple(tree), tuple([_form_of(x, numbers, leaf) for x in tree.values()])
    if isinstance(tree, tuple | list):
        return type(tree), None, tuple([_form_of(x, numbers, leaf) for x in tree])
    if not isinstance(tree, Hashable):
        raise TypeError(
            f"lazuli cannot look into a {type(tree).__name__}; use a tuple, a list or a dict"
        )
    return "static", type(tree), tree


def flatten(
    tree: Any, numbers: tuple[type, ...] = (bool, int, float, complex)
) -> tuple[list[ndarray], Form]:
    """Python numbers of these types count as arrays. Anything else is part of the form."""
    arrays: list[ndarray] = []

    def leaf(value: Any) -> Form:
        arrays.append(as_array(value))
        if type(value) in numbers or arrays[-1]._is_weak:
            return NUMBER
        is_box = value.ndim == 0 and not isinstance(value, np.generic)
        return BOX if is_box and arrays[-1]._access == WRITABLE else ARRAY

    return arrays, _form_of(tree, numbers, leaf)


def leaves_of(tree: Any, numbers: tuple[type, ...]) -> list[Any]:
    """What `flatten` takes for arrays, before any is converted."""
    leaves: list[Any] = []
    _form_of(tree, numbers, leaves.append)
    return leaves


def _build(form: Form, leaf: Callable[[Form], Any]) -> Any:
    if form in _LEAVES:
        return leaf(form)
    kind, keys, parts = form
    if kind == "static":
        return parts
    values = [_build(part, leaf) for part in parts]
    if keys is not None:
        return kind(zip(keys, values, strict=True)) if kind is dict else _filled(kind, keys, values)
    return kind(*values) if hasattr(kind, "_fields") else kind(values)


def _filled(kind: Any, keys: Iterable[Any], values: list[Any]) -> Any:
    mapping = kind()
    mapping.update(zip(keys, values, strict=True))
    return mapping


def unflatten(form: Form, arrays: Iterable[Any]) -> Any:
    """With these in the places of its arrays."""
    rest = iter(arrays)
    return _build(form, lambda _: next(rest))


def as_parameters(form: Form, arrays: list[ndarray]) -> Any:
    """The same for the stand-ins of a trace. One for a Python number promotes as that does."""
    rest = iter(arrays)

    def leaf(kind: Form) -> ndarray:
        array = next(rest)
        array._is_weak = kind == NUMBER
        if array.ndim > 0 or kind == BOX:
            array._access = WRITABLE
        return array

    return _build(form, leaf)


def arrays_like(form: Form, tree: Any, what: str) -> list[ndarray]:
    """The arrays of a tree that must have this form. Dicts are matched by their keys."""
    if form in _LEAVES:
        if isinstance(tree, dict | tuple | list) or tree is None:
            raise TypeError(f"{what} has a {type(tree).__name__} where an array should be")
        return [as_array(tree)]
    kind, keys, parts = form
    if kind == "static":
        if tree is not parts and (isinstance(tree, ndarray) or tree != parts):
            raise TypeError(f"{what} has {tree!r} where {parts!r} should be")
        return []
    if keys is not None:
        if not isinstance(tree, dict) or set(tree) != set(keys):
            raise TypeError(f"{what} must have a dict with the keys {list(keys)}")
        tree = [tree[key] for key in keys]
    if not isinstance(tree, tuple | list) or len(tree) != len(parts):
        raise TypeError(f"{what} must have a {kind.__name__} of {len(parts)} parts")
    return [
        x for part, value in zip(parts, tree, strict=True) for x in arrays_like(part, value, what)
    ]


class Traced:
    """A function of a tree, as one of a list of arrays. It remembers the form of its result."""

    def __init__(self, function: Callable[[Any], Any], form: Form) -> None:
        self._function, self._form = function, form
        self.result: Form = None

    def __call__(self, arrays: list[ndarray]) -> list[ndarray]:
        result = self._function(as_parameters(self._form, arrays))
        if any(x._writes for x in arrays):
            raise ValueError(
                "the function writes to its argument, which only compile passes on; use a copy()"
            )
        outputs, self.result = flatten(result)
        return outputs
