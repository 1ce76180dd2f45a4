"""Writes the handwritten digits that scikit-learn ships to a folder: export.py FOLDER.

They are 1,797 images of 8 x 8 pixels from "Optical Recognition of Handwritten Digits", by
E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    digits = load_digits()
    np.save(folder / "images.npy", digits.images.astype(np.uint8))
    np.save(folder / "labels.npy", digits.target)


if __name__ == "__main__":
    main()
