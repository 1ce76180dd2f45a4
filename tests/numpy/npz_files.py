"""Passes the .npz files that NumPy writes through lazuli, and reads the copies with NumPy."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

Arrays = dict[str, Any]


def copy(source: Path, *names: str) -> subprocess.CompletedProcess[str]:
    copies = [str(source.with_name(name)) for name in ("stored.npz", "deflated.npz")]
    command = [sys.argv[1], str(source), *copies, *names]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_copies(source: Path, arrays: Arrays, *names: str) -> None:
    result = copy(source, *names)
    assert result.returncode == 0, result.stderr
    for name, method in (("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED)):
        with np.load(source.with_name(f"{name}.npz")) as loaded:
            assert sorted(loaded.files) == sorted(arrays)
            assert all(member.compress_type == method for member in loaded.zip.infolist())
            for key, array in arrays.items():
                native = array.astype(array.dtype.newbyteorder("="))
                np.testing.assert_array_equal(loaded[key], native, strict=True)


def main(source: Path) -> None:
    grid = np.arange(24).reshape(2, 3, 4)
    arrays: Arrays = {code: grid.astype(code) for code in [*"?bBhHiIlLefd", ">f4", ">i8"]}
    arrays |= {"fortran": grid.T, "scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    arrays |= {"layer/é.npy": grid, "zeros": np.zeros(1 << 22)}
    for save in (np.savez, np.savez_compressed):
        save(source, **arrays)
        check_copies(source, arrays)
        # As if it had over 4 GiB: every size and offset is in the fields of zip64.
        with mock.patch("zipfile.ZIP64_LIMIT", 1):
            save(source, **arrays)
        assert b"PK\6\6" in source.read_bytes()
        check_copies(source, arrays)
        save(source)
        check_copies(source, {})
        for other in (
            np.array(["text"]),
            np.array([{}]),
            np.zeros(1, "M8[D]"),
            np.zeros(1, "f4,i4"),
        ):
            save(source, grid=grid, other=other)
            message = copy(source).stderr
            assert "other.npy" in message and "TensorFile" in message, message
            check_copies(source, {"grid": grid}, "grid")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "source.npz"))
