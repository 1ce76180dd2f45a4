"""NumPy's arrays, at fused, compiled speed: `import lazuli as np`.

Ops are recorded, and run as few kernels once a result is read. A name of NumPy's that lazuli lacks
runs in NumPy.
"""

import os as _os
import threading as _threading
from typing import Any as _Any

import numpy as _np
from numpy import bool as bool
from numpy import bool_ as bool_
from numpy import complex64 as complex64
from numpy import complex128 as complex128
from numpy import dtype as dtype
from numpy import e as e
from numpy import euler_gamma as euler_gamma
from numpy import float16 as float16
from numpy import float32 as float32
from numpy import float64 as float64
from numpy import inf as inf
from numpy import int8 as int8
from numpy import int16 as int16
from numpy import int32 as int32
from numpy import int64 as int64
from numpy import nan as nan
from numpy import newaxis as newaxis
from numpy import pi as pi
from numpy import uint8 as uint8
from numpy import uint16 as uint16
from numpy import uint32 as uint32
from numpy import uint64 as uint64

from lazuli import _core, _fallback, _methods
from lazuli import fft as fft
from lazuli import linalg as linalg
from lazuli import random as random
from lazuli._arranging import *  # noqa: F403
from lazuli._compile import compile as compile
from lazuli._core import ndarray as ndarray
from lazuli._creation import *  # noqa: F403
from lazuli._elementwise import *  # noqa: F403
from lazuli._files import *  # noqa: F403
from lazuli._inspect import *  # noqa: F403
from lazuli._layers import *  # noqa: F403
from lazuli._loops import *  # noqa: F403
from lazuli._products import *  # noqa: F403
from lazuli._reductions import *  # noqa: F403
from lazuli._runtime import *  # noqa: F403
from lazuli._statistics import *  # noqa: F403
from lazuli._transforms import *  # noqa: F403
from lazuli._types import bfloat16 as bfloat16
from lazuli._types import can_cast as can_cast
from lazuli._types import finfo as finfo
from lazuli._types import iinfo as iinfo
from lazuli._types import isdtype as isdtype
from lazuli._types import result_type as result_type
from lazuli._ufunc import ufunc as ufunc
from lazuli._views import *  # noqa: F403

__version__ = _core.version
__array_api_version__ = "2024.12"


def __dir__() -> list[str]:
    return sorted({*globals(), *_np.__all__, "onnx"})


def __getattr__(name: str) -> _Any:
    if name == "__all__":  # Without the two that would hide Python's own.
        return [x for x in __dir__() if x[0] != "_" and x not in ("compile", "eval", "onnx")]
    if name == "onnx":
        return __import__("lazuli.onnx", fromlist=["load"])
    if not hasattr(_np, name):
        raise AttributeError(f"neither lazuli nor NumPy has {name!r}")
    return _fallback.borrowed(_np, name)


def _note_main_thread() -> None:
    _core.set_main_thread(_threading.main_thread().ident or 0)


_core.set_package_folder(_os.path.dirname(__file__) + _os.sep)
_note_main_thread()
_os.register_at_fork(after_in_child=_note_main_thread)
_methods.add_methods(globals())
