"""The image stages of the grounded recipe: what each starts from, and how long it runs."""

from dataclasses import dataclass
from typing import Any

from medvqa.networks.lesions import CHANNELS
from medvqa.networks.overview import VERDICTS
from train.engine.loop import Schedule
from train.grounded.vision.lesions import Mix

IMAGE_CONFIG: dict[str, Any] = {
    "lesion_depths": [1, 2, 2],
    "overview_depths": [1, 2, 2],
    "channels": list(CHANNELS),
    "verdicts": list(VERDICTS),
}


@dataclass(frozen=True)
class LesionStage:
    after: str | None  # the stage whose network it starts from
    schedule: Schedule
    mix: Mix
    teacher: str | None = None  # the stage whose marks on the photos it learns from


def _ingredient(learning_rate: float, mix: Mix, steps: int = 500) -> LesionStage:
    return LesionStage("clinics", Schedule(steps, (1,), learning_rate, weight_decay=0.05, keep=1), mix, "clinics")


# Soups gain most when their ingredients start from one trained network, and then differ.
INGREDIENTS = {
    "faint-exudates": _ingredient(9e-4, Mix(marked_exudates=4, normal=1, drusen=1, augmentation=0.6)),
    "look-alikes": _ingredient(7e-4, Mix(marked_others=1, graded=2, look_alikes=2)),
    "cameras": _ingredient(1.1e-3, Mix(graded=2, referable=2, clear=1, augmentation=1.2)),
    "clear-eyes": _ingredient(8e-4, Mix(marked_others=3, graded=2, clear=3, normal=1, drusen=1, augmentation=0.8)),
    "steady": _ingredient(4e-4, Mix(graded=2, clear=3), steps=1000),
    "masks": _ingredient(6e-4, Mix(marked_exudates=5, marked_others=3, graded=1, referable=0), steps=1000),
}
LESION_STAGES = {
    "lesions": LesionStage(None, Schedule(2800, (0.22, 0.55, 0.84, 0.92, 1), 2e-3, weight_decay=0.05), Mix()),
    "clinics": LesionStage("lesions", Schedule(4400, (1,), 1.5e-3, weight_decay=0.05, keep=1), Mix(), "lesions"),
    **INGREDIENTS,
}
IMAGE_SCHEDULES = {
    **{name: stage.schedule for name, stage in LESION_STAGES.items()},
    "overview": Schedule(3300, (0.6, 0.9, 1), learning_rate=1.2e-3, weight_decay=0.05, keep=2),
    "readability": Schedule(8000, (0.3, 0.6, 0.9, 0.95, 1), learning_rate=4e-3, weight_decay=0.05),
}
HEAD_SCHEDULE = Schedule(2000, (0.6, 0.8, 1), learning_rate=3e-2, weight_decay=0)
