"""A row of log-log line charts, as SVG."""

import math
from collections.abc import Mapping
from typing import NamedTuple

_WIDTH, _HEIGHT, _GAP, _LEFT, _TOP = 190, 230, 28, 62, 62


class Line(NamedTuple):
    label: str
    colour: str
    dashed: bool
    microseconds: Mapping[int, float]  # By bytes a rank.


def size_name(size: int) -> str:
    for unit, name in (1 << 20, "MiB"), (1 << 10, "KiB"):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def _time_name(power: int) -> str:
    unit = min(max(power // 3, -1), 2)
    return f"{10.0 ** (power - 3 * unit):g} {['ns', 'µs', 'ms', 's'][unit + 1]}"


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def _stroke(line: Line, points: list[tuple[float, float]]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dashes = ' stroke-dasharray="5 3"' if line.dashed else ""
    return (
        f'<polyline points="{path}" fill="none" stroke="{line.colour}" stroke-width="2"{dashes}/>'
    )


def svg(title: str, panels: Mapping[str, list[Line]]) -> str:
    """The panels share their axes, and the first one's lines make the legend."""
    points = [p for lines in panels.values() for line in lines for p in line.microseconds.items()]
    sizes = sorted({size for size, _ in points})
    low = math.floor(math.log10(min(time for _, time in points)))
    high = math.floor(math.log10(max(time for _, time in points))) + 1

    def x_of(panel: int, size: int) -> float:
        along = math.log(size / sizes[0]) / (math.log(sizes[-1] / sizes[0]) or 1)
        return _LEFT + panel * (_WIDTH + _GAP) + _WIDTH * along

    def y_of(power: float) -> float:
        return _TOP + _HEIGHT * (high - power) / (high - low)

    width, height = _LEFT + len(panels) * (_WIDTH + _GAP), _TOP + _HEIGHT + 64
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-size="15">{_text(_LEFT, 24, title, "start")}</g>',
    ]
    for power in range(low, high + 1):
        parts.append(_text(_LEFT - 8, y_of(power) + 4, _time_name(power), "end"))
    for panel, (name, lines) in enumerate(panels.items()):
        left = x_of(panel, sizes[0])
        parts.append(_text(left + _WIDTH / 2, _TOP - 10, name))
        for power in range(low, high + 1):
            parts.append(f'<path d="M{left:.0f} {y_of(power):.0f}h{_WIDTH}" stroke="#ddd"/>')
        for size, anchor in [
            (sizes[0], "start"),
            (sizes[len(sizes) // 2], "middle"),
            (sizes[-1], "end"),
        ]:
            parts.append(_text(x_of(panel, size), _TOP + _HEIGHT + 18, size_name(size), anchor))
        for line in lines:
            times = sorted(line.microseconds.items())
            parts.append(_stroke(line, [(x_of(panel, s), y_of(math.log10(t))) for s, t in times]))
    for index, line in enumerate(next(iter(panels.values()))):
        x, y = _LEFT + 170 * index, height - 18
        parts += [_stroke(line, [(x, y), (x + 26, y)]), _text(x + 32, y + 4, line.label, "start")]
    return "\n".join([*parts, "</svg>\n"])
