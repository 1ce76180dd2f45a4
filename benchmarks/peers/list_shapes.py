"""Prints the cases of a seed, as tests/cost_check.cpp reads them."""

from __future__ import annotations

import argparse

from programs import PROGRAMS
from shapes import draw_cases
from workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench costs", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    for work in (WORKLOADS | PROGRAMS).values():
        for case in draw_cases(work, seed):
            shapes = ("x".join(map(str, case.shapes[name])) for name in work.inputs | work.weights)
            print(work.name, case.dtype.__name__, *shapes)


if __name__ == "__main__":
    main()
