import contextlib
import os

import pytest

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported.


@pytest.fixture
def without_numpy():
    """A `with` block in which nothing may run in NumPy."""
    import lazuli as lz

    @contextlib.contextmanager
    def block():
        with lz.Profiler() as profiler:
            yield
        assert [event.name for event in profiler.events() if event.category == "numpy"] == []

    return block
