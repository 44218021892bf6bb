"""The image stages of the grounded recipe: what each starts from, and how long it runs."""

from dataclasses import dataclass

from train.engine.loop import Schedule
from train.grounded.vision.lesions import Mix

SWIN_DEPTHS = {"lesion_depths": [1, 2, 2], "overview_depths": [1, 2, 2]}


@dataclass(frozen=True)
class LesionStage:
    after: str | None  # the stage whose network it starts from
    schedule: Schedule
    mix: Mix
    teacher: str | None = None  # the stage whose marks on the photos it learns from


def _ingredient(learning_rate: float, mix: Mix) -> LesionStage:
    return LesionStage("clinics", Schedule(1200, (1,), learning_rate, weight_decay=0.05, keep=1), mix, "clinics")


# Soups gain most when their ingredients start from one trained network, and then differ.
INGREDIENTS = {
    "faint-exudates": _ingredient(7e-4, Mix(marked_exudates=4, graded=4, normal=1, drusen=1, augmentation=0.6)),
    "look-alikes": _ingredient(6e-4, Mix(marked_others=1, drusen=3, look_alikes=2)),
    "cameras": _ingredient(8e-4, Mix(referable=2, normal=3, drusen=1, augmentation=1.4)),
    "clear-eyes": _ingredient(5e-4, Mix(marked_exudates=4, clear=4, drusen=1, look_alikes=0)),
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
