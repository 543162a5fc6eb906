"""A row of log-log line charts, as SVG. matplotlib is imported only to draw one."""

import io
from collections.abc import Mapping
from typing import NamedTuple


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


def svg(title: str, panels: Mapping[str, list[Line]]) -> str:
    """The panels share their axes, and the first one's lines make the legend."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle(title)
    row = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (name, lines) in zip(row, panels.items(), strict=True):
        for line in lines:
            sizes = sorted(line.microseconds)
            seconds = [line.microseconds[size] / 1e6 for size in sizes]
            style = "--" if line.dashed else "-"
            axes.loglog(sizes, seconds, style, color=line.colour, label=line.label)
        axes.set_title(name)
        axes.grid(axis="y", color="#dddddd")

    sizes = sorted({s for lines in panels.values() for line in lines for s in line.microseconds})
    ticks = sorted({sizes[0], sizes[len(sizes) // 2], sizes[-1]})
    row[0].set_xticks(ticks, map(size_name, ticks))
    row[0].yaxis.set_major_locator(ticker.LogLocator(numticks=20))  # Every power of ten.
    row[0].yaxis.set_major_formatter(ticker.EngFormatter("s"))
    row[0].minorticks_off()
    legend = row[0].get_lines()
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)

    # Words stay text, and with fixed ids and no date the same figures give the same bytes.
    file = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "rankcheck"}):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", metadata=metadata)
    text = file.getvalue()
    return text[text.index("<svg") :]  # Without the document type, which names a URL.
