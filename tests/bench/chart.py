#!/usr/bin/env python3
"""Draws what report.py measured. Usage: chart.py RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    results = sorted(json.loads(Path(sys.argv[1]).read_text()), key=lambda r: r["busy"])
    names = [r["model"] for r in results]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "text.parse_math": False})
    figure, axes = plt.subplots(figsize=(8, 1.3 + 0.26 * len(results)), layout="constrained")
    axes.axvline(1, color="0.3", linewidth=1, label="ideal server on LiteRT or OpenVINO")
    for who, label, colour in [
        ("mlserver", "MLServer on LiteRT", "#c9772b"),
        ("tflserve", "tflserve", "#1f62b0"),
    ]:
        ratios = [r[who]["rate"] / r["ideal"]["rate"] for r in results]
        axes.scatter(ratios, names, color=colour, label=label, zorder=3)
    for row, r in enumerate(results):
        axes.annotate(f"{r['busy']:.1f}", (r["busy"], row), (7, -3.5), textcoords="offset points")
    axes.set_xscale("log")
    axes.margins(x=0.08)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Requests per second on one core, relative to the ideal server")
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(sys.argv[2], metadata={"Date": None})


if __name__ == "__main__":
    main()
