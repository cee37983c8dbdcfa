#!/usr/bin/env python3
"""Writes the models of the oracle's generators to a folder, as seeds for the fuzzers."""

import sys
from pathlib import Path

from family import families, models

MOST_BYTES = 16 << 10


def main(folder: Path) -> None:
    for family in families():
        for case, model in models(family):
            if len(file := model.serialize()) <= MOST_BYTES:
                (folder / f"{family}-{case}").write_bytes(file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
