"""Markdown tables, and a chart."""

from __future__ import annotations

import math
from html import escape

import numpy as np


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def milliseconds(microseconds: float) -> str:
    return str(np.format_float_positional(microseconds / 1e3, 3, fractional=False, trim="-"))


def chart(ratios: dict[str, float]) -> str:
    """SVG with a bar for each ratio, from 1, on a scale of doublings."""
    row, even, doubling, top = 18, 280, 100, 44
    bottom = top + row * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{bottom + 8}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="16" font-weight="bold">Speed of lazuli over the best peer</text>',
    ]
    for power in range(-1, 4):
        x = even + doubling * power
        parts.append(f'<path d="M{x} {top - 4}V{bottom}" stroke="#{"ddd" if power else "444"}"/>')
        parts.append(f'<text x="{x}" y="{top - 8}" text-anchor="middle">{2.0**power:g}x</text>')
    for i, (name, ratio) in enumerate(ratios.items()):
        y, length = top + row * i, doubling * min(max(math.log2(ratio), -1.1), 3.6)
        parts += [
            f'<text x="160" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{even + min(length, 0):.0f}" y="{y + 2}" width="{abs(length):.0f}" '
            f'height="{row - 5}" fill="#{"26619c" if ratio >= 1 else "c0504d"}"/>',
            f'<text x="{even + max(length, 0) + 4:.0f}" y="{y + 12}">{ratio:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
