"""The lesson's scores, as a table and as a picture."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from train.evaluation.plots import save_figure

SCORE = "Exudate pixel AUPR (1 is perfect)"
START_COLOUR, JOINED_COLOUR, LEFT_OUT_COLOUR, SOUP_COLOUR = "#555555", "#0072b2", "#9db9cc", "#d55e00"


@dataclass(frozen=True)
class Scored:
    name: str
    validation: float  # which chose the soup
    test: float  # which chose nothing
    joined: bool | None = None  # whether an ingredient is in the greedy soup

    @property
    def role(self) -> str:
        return {True: "in the greedy soup", False: "left out", None: ""}[self.joined]


@dataclass(frozen=True)
class Line:
    """Validation scores of the weights between two ingredients."""

    first: str
    second: str
    shares: list[float]  # of the second
    scores: list[float]


@dataclass(frozen=True)
class Results:
    start: Scored
    ingredients: list[Scored]
    soups: list[Scored]  # the greedy one last
    lines: list[Line]  # from the best ingredient to the second best, and to the worst

    @property
    def rows(self) -> list[Scored]:
        return [self.start, *self.ingredients, *self.soups]

    def to_json(self) -> dict[str, Any]:
        return {"score": SCORE, **asdict(self)}


def table(results: Results) -> str:
    """Every score, and how the greedy soup compares with its best ingredient."""
    lines = [f"{SCORE}, on simulated photos", f"{'':<17}{'Validation':>10}{'Test':>8}"]
    lines += [f"{row.name:<17}{row.validation:>10.4f}{row.test:>8.4f}  {row.role}".rstrip() for row in results.rows]
    best = max(results.ingredients, key=lambda row: row.validation)
    gain = results.soups[-1].test - best.test
    return "\n".join([*lines, "", f"On the test photos, greedy soup minus best ingredient ({best.name}): {gain:+.4f}"])


def plot(results: Results, path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplot_mosaic([["scores", "second best"], ["scores", "worst"]], width_ratios=(5, 4))
    _plot_scores(results, panels["scores"])
    for rank, line in zip(("second best", "worst"), results.lines, strict=True):
        _plot_line(line, f"From the best ingredient to the {rank}", panels[rank])
    figure.legend(handles=panels["worst"].lines, loc="outside lower right", ncols=2)
    save_figure(figure, path)


def _plot_scores(results: Results, axes: Axes) -> None:
    colours = [START_COLOUR, *(JOINED_COLOUR if row.joined else LEFT_OUT_COLOUR for row in results.ingredients)]
    colours += [SOUP_COLOUR] * len(results.soups)
    names = [f"{row.name}\n{row.role}".strip() for row in results.rows]
    axes.scatter([row.validation for row in results.rows], names, s=70, c=colours, label="validation", zorder=2)
    axes.scatter([row.test for row in results.rows], names, s=70, c=colours, marker="x", label="test", zorder=2)
    for name, row in zip(names, results.rows, strict=True):
        label = f"{row.validation:.3f}"
        axes.annotate(label, (row.validation, name), xytext=(0, 7), textcoords="offset points", ha="center", size=8)
    axes.margins(0.08)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.legend()
    axes.set(title="Ingredients and soups, on simulated photos", xlabel=SCORE)


def _plot_line(line: Line, title: str, axes: Axes) -> None:
    axes.plot(line.shares, line.scores, marker="o", color=SOUP_COLOUR, label="score of the averaged weights")
    axes.plot((0, 1), (line.scores[0], line.scores[-1]), "o--", color=JOINED_COLOUR, label="average of the two scores")
    axes.set_xticks((0, 0.5, 1), (line.first, "half of each", line.second))
    axes.set(title=title, ylabel="Validation score")
