"""Pictures of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from medvqa.files.writing import replacing


def plot_confusion(confusion: dict[str, Any], path: Path) -> None:
    counts, labels = np.array(confusion["rows"]), confusion["labels"]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, count, ha="center", va="center", color="white" if shares[row, column] > 0.5 else "black")
    axes.set_xticks(range(counts.shape[1]), labels)
    axes.set_yticks(range(len(counts)), labels[: len(counts)])
    axes.set(xlabel="Answer given", ylabel="Expected")
    save_figure(figure, path)


def plot_curves(soups: dict[str, Any], path: Path) -> None:
    """A column for each trained network: its loss, and its validation score beside the soup's."""
    figure = Figure(figsize=(3.2 * len(soups), 4.6), layout="constrained")
    for (name, soup), (losses, scores) in zip(
        soups.items(), figure.subplots(2, len(soups), squeeze=False).T, strict=True
    ):
        history = soup.get("history", [])
        steps = [entry["step"] for entry in history]
        losses.plot(steps, [entry["loss"] for entry in history], marker="o")
        losses.set(title=name, ylabel="Training loss")
        scores.plot(steps, [entry["score"] for entry in history], marker="o", label="checkpoint")
        scores.axhline(soup["score"], color="black", linestyle="--", label=soup["method"])
        scores.set(xlabel="Step", ylabel="Validation score")
        scores.legend()
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
