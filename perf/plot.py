"""Draws how many times better than stock Heddle is, with each target, as SVG."""

import math
from collections.abc import Sequence
from html import escape

from perf.summary import Target

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 980, 500, 80, 56, 22
_COLOURS = {True: "#2f7d5b", False: "#c2492d"}


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def ratios_svg(targets: Sequence[Target]) -> str | None:
    """None if no target is a ratio to stock. The scale is logarithmic, and a bar starts at parity."""
    bars = [(it, it.ratio, it.wanted_ratio) for it in targets if it.ratio and it.wanted_ratio]
    if not bars:
        return None
    decades = max(math.ceil(math.log10(max(ratio, wanted, 10))) for _, ratio, wanted in bars)
    bottom = _TOP + _ROW * len(bars)

    def x_of(ratio: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * math.log10(max(ratio, 1)) / decades

    title = "Times better than stock YARN. The black mark is the target; green meets it and red misses it."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 12}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_WIDTH / 2, 20, title, "middle"),
    ]
    for tick in (10**decade for decade in range(decades + 1)):
        parts += [
            _line(x_of(tick), _TOP - 4, bottom, "#ddd", 1),
            _text(x_of(tick), _TOP - 10, f"{tick:,}x", "middle"),
        ]
    for number, (it, ratio, wanted) in enumerate(bars):
        top = _TOP + _ROW * number
        parts += [
            _text(_LEFT - 8, top + 15, it.label.replace("`", ""), "end"),
            f'<rect x="{_LEFT}" y="{top + 4}" width="{max(x_of(ratio) - _LEFT, 1):.1f}" height="14" '
            f'fill="{_COLOURS[it.met]}"/>',
            _line(x_of(wanted), top + 1, top + 21, "black", 2),
            _text(x_of(max(ratio, wanted)) + 6, top + 15, it.got),
        ]
    return "\n".join([*parts, "</svg>\n"])
