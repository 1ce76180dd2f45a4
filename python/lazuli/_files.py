"""Files of arrays. A save replaces its file in one step."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from lazuli._core import functions, ndarray
from lazuli._fallback import call_numpy, like_numpy
from lazuli._types import ArrayLike, as_array

__all__ = ["load", "load_safetensors", "save", "save_safetensors", "savez", "savez_compressed"]

Path = str | os.PathLike[str]


def _ending_in(suffix: str, file: Path) -> str:
    return os.fspath(file).removesuffix(suffix) + suffix


def _named(args: tuple[ArrayLike, ...], named: Mapping[str, ArrayLike]) -> dict[str, ndarray]:
    numbered = {f"arr_{i}": x for i, x in enumerate(args)}
    if twice := numbered.keys() & named.keys():
        raise ValueError(f"two arrays have the name {min(twice)}")
    return {name: as_array(x) for name, x in {**numbered, **named}.items()}


class Arrays(dict[str, ndarray]):
    """Those of an `.npz` file, by name. It serves where NumPy's open file would."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """Does nothing, since all has been read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@like_numpy
def load(file: Path) -> Any:
    """The array of an `.npy` file, or those of an `.npz` file."""
    is_archive = os.fspath(file).endswith(".npz")
    try:
        return Arrays(functions.load_npz(file)) if is_archive else functions.load_npy(file)
    except ValueError as error:  # NumPy may have the type, or else gives its own reason.
        raise TypeError(*error.args) from error


@like_numpy
def save(file: Path, arr: ArrayLike) -> None:
    """Writes an `.npy` file."""
    functions.save_npy(_ending_in(".npy", file), as_array(arr))


def _save_archive(
    theirs: Any, file: Path, args: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
) -> None:
    try:
        path, arrays = _ending_in(".npz", file), _named(args, named)
    except TypeError:
        call_numpy(theirs, (file, *args), named)
    else:
        functions.save_npz(path, arrays, theirs is np.savez_compressed)


def savez(file: Path, *args: ArrayLike, **named: ArrayLike) -> None:
    """Writes an `.npz` file."""
    _save_archive(np.savez, file, args, named)


def savez_compressed(file: Path, *args: ArrayLike, **named: ArrayLike) -> None:
    """Writes a compressed `.npz` file."""
    _save_archive(np.savez_compressed, file, args, named)


def load_safetensors(path: Path) -> dict[str, ndarray]:
    """Every tensor of a safetensors file, or of the shards that an index lists."""
    return functions.load_safetensors(path)


def save_safetensors(
    path: Path, arrays: Mapping[str, ArrayLike], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a safetensors file."""
    functions.save_safetensors(path, _named((), arrays), dict(metadata or {}))
