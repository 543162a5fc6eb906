"""Writes bent molecules of water, with random energies and forces, as XYZ: TARGET COUNT."""

import random
import sys
from pathlib import Path

ATOMS = [("O", (0.0, 0.0, 0.0)), ("H", (0.96, 0.0, 0.0)), ("H", (-0.24, 0.93, 0.0))]
COLUMNS = "Properties=species:S:1:pos:R:3:REF_forces:R:3"


def main(target: Path, count: int) -> None:
    random.seed(target.name)
    lines = []
    for _ in range(count):
        lines += [str(len(ATOMS)), f"{COLUMNS} REF_energy={random.gauss(0, 1):.4f}"]
        for element, place in ATOMS:
            moves = [random.gauss(0, 0.1) for _ in place]
            values = [x + move for x, move in zip(place, moves, strict=True)] + [-m for m in moves]
            lines.append(" ".join([element, *(f"{value:.4f}" for value in values)]))
    target.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
