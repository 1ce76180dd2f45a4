import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/tutorial_python.md"])
def test_the_samples_run(page):
    samples = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.S | re.M)
    assert samples
    exec(compile("\n".join(samples), page, "exec"), {})
