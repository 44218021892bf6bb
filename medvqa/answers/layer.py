"""A set of outlines, and how it is drawn."""

from dataclasses import dataclass

import numpy as np

from medvqa.answers.query import Finding

# By a layer's kind. They differ in lightness as well as hue, for colour-blind readers, and none is a retina's red.
COLOURS = {
    "lesions": "#00e5ff",
    "look-alike": "#c9a7ff",
    "possible": "#00e5ff",
    "elsewhere": "#8fb8c4",
    "unreadable": "#c8c8c8",
    "disc": "#4d6bff",
    "fovea": "#ffffff",
    "region": "#ffe600",
    "reference": "#ff7ad9",
    "marks": "#ffe600",
}
FINDING_COLOURS = {
    Finding.HARD_EXUDATES: COLOURS["lesions"],
    Finding.HAEMORRHAGES: "#39e639",
    Finding.MICROANEURYSMS: "#e4ffb0",
    Finding.COTTON_WOOL_SPOTS: "#f06bff",
    Finding.DRUSEN: COLOURS["look-alike"],
    Finding.SCARS: "#2fbf9b",
    Finding.REFLECTIONS: "#7fb2ff",
    Finding.MARKS: "#ffc2dd",
}
STYLES = {"unreadable": "hatched", "look-alike": "dashed", "possible": "dotted"}
DASHES = {"solid": (), "hatched": (), "dashed": (6, 5), "dotted": (1, 4)}  # on and off, in view pixels


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str  # a key of COLOURS
    label: str
    outlines: list[np.ndarray]  # closed polygons, each (points, 2), in view pixels
    finding: Finding | None = None  # for a layer of spots

    @property
    def colour(self) -> str:
        return FINDING_COLOURS[self.finding] if self.finding and self.kind != "elsewhere" else COLOURS[self.kind]

    @property
    def style(self) -> str:
        """A key of DASHES. A hatched layer's polygons are filled, even-odd, with diagonal lines."""
        return STYLES.get(self.kind, "solid")
