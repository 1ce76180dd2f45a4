"""`numpy.random` itself, so a seed gives NumPy's numbers. They come as lazuli's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazuli._fallback import borrowed


def __getattr__(name: str) -> Any:
    return borrowed(np.random, name)
