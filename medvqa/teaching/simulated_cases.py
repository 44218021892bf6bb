"""The quiz's built-in cases. Each is drawn from its description and its seed when it is first opened."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from medvqa.answers.query import Finding
from medvqa.findings import Obstacle, Point
from medvqa.teaching.camera import SIDE_PX, another_eye, obscure_macula, photographed
from medvqa.teaching.grades import Grade, grade_by_rule
from medvqa.teaching.simulation import HEALTHY_CREDIT, SPECK_RADIUS_DD, Rng, SimulatedRetina

JPEG_QUALITY = 93
NEAR_CIRCLE_DD = 0.2  # either side of the 1-DD circle
CLEAR_FOVEA_DD = 0.35  # the fovea has no capillaries to leak
OBSTACLE_WORDS = {
    Obstacle.SHADOW: "A shadow, as from a small pupil,",
    Obstacle.GLARE: "Glare",
    Obstacle.HAZE: "Haze, as from a cataract,",
    Obstacle.BLUR: "Blur",
}


@dataclass(frozen=True)
class Eye:
    """What a simulated photo shows."""

    side: str  # "left" or "right"
    colour: str  # one of camera.COLOURS
    nearest_dd: float = math.inf  # from the fovea to the nearest hard exudate
    clusters: int = 1  # of exudates, if there are any
    ring: bool = False  # whether the nearest exudates form a ring
    haemorrhages: int = 0
    drusen: bool = False
    obstacle: Obstacle | None = None  # what hides the macula

    @property
    def has_exudates(self) -> bool:
        return math.isfinite(self.nearest_dd)

    @property
    def grade(self) -> Grade:
        return Grade.UNGRADABLE if self.obstacle else grade_by_rule(self.nearest_dd)

    @property
    def explanation(self) -> str:
        """What was drawn, and why that gives the grade."""
        if self.obstacle:
            rest = "Those outside it don't settle the grade." if self.has_exudates else "Take the photo again."
            return f"{OBSTACLE_WORDS[self.obstacle]} hides the macula, so exudates there can't be ruled out. {rest}"
        sentences = ["There are no hard exudates."]
        if self.has_exudates:
            just = "just " if abs(self.nearest_dd - 1) < NEAR_CIRCLE_DD else ""
            sentences = [
                f"The nearest hard exudate is {self.nearest_dd:g} disc diameters from the fovea, "
                f"{just}{'inside' if self.grade is Grade.TWO else 'outside'} the 1-DD circle."
            ]
        if self.ring:
            sentences.append("A ring of exudates surrounds the vessels that leak.")
        if self.drusen:
            sentences.append("The round, pale spots with soft edges are drusen, which don't count.")
        if self.haemorrhages:
            sentences.append("The red spots are haemorrhages: they show retinopathy, but don't change this grade.")
        return " ".join(sentences)


def drawn(eye: Eye, rng: Rng, side: int = SIDE_PX) -> tuple[np.ndarray, SimulatedRetina]:
    """The eye's photo, as (side, side, 3) uint8 RGB, and the retina that knows its lesions and landmarks."""
    retina = another_eye(rng, eye.side == "right", side)
    if eye.drusen:
        retina.add_drusen(retina.at(0.2, rng.uniform(0, 360)), rng, rng.uniform(0.8, 1.1))
    if eye.has_exudates:
        _add_exudates(retina, eye, rng)
    for _ in range(eye.haemorrhages):
        retina.add_haemorrhage(retina.at(rng.uniform(0.7, 2.1), rng.uniform(-155, 155)), rng)
        retina.add_microaneurysm(retina.at(rng.uniform(0.5, 2.1), rng.uniform(-155, 155)), rng)
    if eye.obstacle:
        obscure_macula(retina, eye.obstacle, rng)
    return photographed(retina, eye.colour, rng), retina


def _add_exudates(retina: SimulatedRetina, eye: Eye, rng: Rng) -> None:
    """One speck lies at `nearest_dd` and nothing nearer, so the grade is known without drawing the photo."""
    # Far ones lie temporally, since the field may be cut off above and below.
    direction = rng.uniform(-1, 1) * (35 if eye.nearest_dd > 1.5 else 115)
    retina.add_exudate_speck(retina.at(eye.nearest_dd + SPECK_RADIUS_DD, direction), rng)
    for number in range(eye.clusters):
        ring = eye.ring and not number
        radius_dd = rng.uniform(0.45, 0.55) if ring else rng.uniform(0.2, 0.38)
        distance_dd = eye.nearest_dd + 0.85 * radius_dd
        if number:
            distance_dd = max(distance_dd, min(2.0, distance_dd + rng.uniform(0.1, 0.9)))
        centre = retina.at(distance_dd, direction + (-1) ** number * min(number, 2.5) * rng.uniform(12, 22))
        retina.add_exudates(centre, rng, radius_dd, ring, spared_dd=eye.nearest_dd)
        _add_leaks(retina, centre, 4 if ring else 3, rng)


def _add_leaks(retina: SimulatedRetina, centre: Point, count: int, rng: Rng) -> None:
    """The microaneurysms that the lipid leaked from."""
    for x, y in centre + rng.normal(0, 0.22 * retina.disc_diameter, (count, 2)):
        if math.dist((x, y), retina.fovea) > CLEAR_FOVEA_DD * retina.disc_diameter:
            retina.add_microaneurysm((x, y), rng)


@dataclass(frozen=True)
class SimulatedCase:
    """Offers what a TeachingCase does, with no file behind it."""

    title: str
    eye: Eye
    seed: int
    credit = HEALTHY_CREDIT
    simulated = True

    @property
    def reference(self) -> Grade:
        return self.eye.grade

    @property
    def explanation(self) -> str:
        return self.eye.explanation

    @property
    def source(self) -> bytes:
        """The photo, as a JPEG file."""
        return self._files[0]

    def exudate_mask(self) -> np.ndarray:
        """(height, width) bool."""
        return np.unpackbits(self._files[1]).reshape(SIDE_PX, SIDE_PX).view(bool)

    @cached_property
    def _files(self) -> tuple[bytes, np.ndarray]:
        pixels, retina = drawn(self.eye, np.random.default_rng(self.seed))
        cv2.putText(pixels, "Simulated", (16, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2, cv2.LINE_AA)
        jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        return jpeg.tobytes(), np.packbits(retina.mask(Finding.HARD_EXUDATES))


# The first ten make a lesson of their own. No colour or side goes with one grade.
EYES = (
    Eye("right", "orange", 0.4, clusters=4, haemorrhages=6),
    Eye("left", "brown"),
    Eye("left", "olive", 1.6, clusters=3, haemorrhages=4),
    Eye("right", "red", haemorrhages=9),
    Eye("left", "pink", 0.85, haemorrhages=2),
    Eye("right", "brown", drusen=True),
    Eye("left", "orange", obstacle=Obstacle.SHADOW),
    Eye("right", "dark", 1.15, clusters=2, haemorrhages=3),
    Eye("left", "red", 0.55, ring=True, haemorrhages=5),
    Eye("right", "pink", 1.35, clusters=5, haemorrhages=8),
    Eye("right", "olive"),
    Eye("left", "dark", 0.25, haemorrhages=1),
    Eye("left", "orange", 1.15, haemorrhages=2),
    Eye("right", "red", obstacle=Obstacle.GLARE),
    Eye("left", "pink", drusen=True),
    Eye("right", "brown", 0.88, clusters=3, haemorrhages=4),
    Eye("left", "dark", haemorrhages=5),
    Eye("right", "red", 1.9, haemorrhages=1),
    Eye("right", "olive", 0.3, clusters=5, ring=True, haemorrhages=12),
    Eye("left", "orange"),
    Eye("left", "brown", 1.25, ring=True, haemorrhages=3),
    Eye("right", "olive", 2.1, clusters=3, haemorrhages=6, obstacle=Obstacle.SHADOW),
    Eye("left", "orange", 0.85, clusters=2),
    Eye("right", "orange", drusen=True, haemorrhages=4),
    Eye("left", "red", 1.5, clusters=2, haemorrhages=3, drusen=True),
    Eye("right", "pink"),
    Eye("left", "brown", obstacle=Obstacle.HAZE),
    Eye("right", "dark", 0.65, clusters=2, haemorrhages=7),
    Eye("right", "olive", 1.12, clusters=2, haemorrhages=5),
    Eye("left", "pink", 0.5, clusters=3, haemorrhages=3, drusen=True),
)
SIMULATED_CASES = tuple(SimulatedCase(f"Case {number}", eye, seed=number) for number, eye in enumerate(EYES, 1))
