"""Holding a photo that nobody is looking at in a twentieth of the memory, so that a long worklist survives a reload."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from medvqa.answers.reading import Reading
from medvqa.findings import Findings
from medvqa.retina.view import VIEW_PX, View
from medvqa.ui.consultation import ReadPhoto

STEPS_PER_LOGIT = 8
EXACT_CELLS = 1000  # a map's highest values, on which most confidences rest


@dataclass(frozen=True, eq=False)
class PackedMap:
    """A 2-D array as a PNG. Logits keep their sign, and so every outline, count and distance is unchanged."""

    png: np.ndarray
    dtype: np.dtype
    exact_at: np.ndarray
    exact: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "PackedMap":
        if values.dtype.kind == "f":
            codes = (np.ceil(values * STEPS_PER_LOGIT) + 127).clip(0, 255).astype(np.uint8)
            exact_at = np.argpartition(values, -EXACT_CELLS, axis=None)[-EXACT_CELLS:].astype(np.int32)
        else:
            codes, exact_at = values.astype(np.uint8), np.empty(0, np.int32)
        return cls(cv2.imencode(".png", codes)[1], values.dtype, exact_at, values.flat[exact_at])

    def unpacked(self) -> np.ndarray:
        values = cv2.imdecode(self.png, cv2.IMREAD_GRAYSCALE).astype(self.dtype)
        if self.dtype.kind == "f":
            values = np.minimum((values - 127.5) / STEPS_PER_LOGIT, self.exact.min())
            values.flat[self.exact_at] = self.exact
        return values

    @property
    def nbytes(self) -> int:
        return self.png.nbytes + self.exact_at.nbytes + self.exact.nbytes


class ParkedPhoto:
    def __init__(self, photo: ReadPhoto) -> None:
        self.nbytes = len(photo.picture)
        self._readings = [self._parked(reading) for reading in (photo.reading, photo.compared) if reading]
        self._photo = replace(photo, reading=self._readings[0][0], compared=None)

    def unparked(self) -> ReadPhoto:
        """Its view's pixels come from the picture, and are only for showing."""
        picture = cv2.imdecode(np.frombuffer(self._photo.picture, np.uint8), cv2.IMREAD_COLOR)
        pixels = cv2.cvtColor(cv2.resize(picture, (VIEW_PX, VIEW_PX)), cv2.COLOR_BGR2RGB)
        readings = [
            replace(
                reading,
                view=View(reading.view.frame, pixels, retina.unpacked()),
                findings=Findings(**_each(findings, PackedMap, PackedMap.unpacked)) if findings else None,
            )
            for reading, retina, findings in self._readings
        ]
        return replace(self._photo, reading=readings[0], compared=readings[1] if readings[1:] else None)

    def _parked(self, reading: Reading) -> tuple[Reading, PackedMap, dict[str, Any]]:
        names = [field.name for field in fields(Findings) if field.init and reading.findings]
        findings = {name: getattr(reading.findings, name) for name in names}
        bare = replace(reading, view=View(reading.view.frame, np.empty(0), np.empty(0)), findings=None)
        return bare, self._packed(reading.view.retina), _each(findings, np.ndarray, self._packed)

    def _packed(self, values: np.ndarray) -> PackedMap:
        packed = PackedMap.of(values)
        self.nbytes += packed.nbytes
        return packed


def _each(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to everything of that kind, at any depth of mappings."""
    if isinstance(value, Mapping):
        return {key: _each(inner, kind, change) for key, inner in value.items()}
    return change(value) if isinstance(value, kind) else value
