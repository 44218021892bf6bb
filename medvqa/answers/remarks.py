"""What an answer adds so that nothing seen is hidden: look-alikes, near misses, unreadable parts, other disease."""

import numpy as np

from medvqa.answers.place_words import listed
from medvqa.answers.query import LOOK_ALIKES, Finding
from medvqa.answers.rules import Sighting
from medvqa.answers.wording import NAMES, counted, sentences
from medvqa.findings import Findings

FLAGGED_FROM = 0.5
MENTIONED_UNREADABLE_SHARE = 0.05
BRIGHT_LESIONS = {Finding.HARD_EXUDATES, Finding.COTTON_WOOL_SPOTS}
APPEARANCES = {
    Finding.DRUSEN: "yellow spots",
    Finding.SCARS: "pale patches",
    Finding.REFLECTIONS: "bright spots",
    Finding.MARKS: "shapes",
}
UNTOLD_LOOK_ALIKES = "Drusen and scars can look alike."
OTHER_DISEASE = "Something else looks wrong with this retina, which this model can't name. A clinician should see it."


def remarks_on(sighting: Sighting) -> str:
    """Everything in a sighting's area that its count leaves out."""
    return sentences(near_misses(sighting), look_alikes(sighting), unreadable_part(sighting))


def near_misses(sighting: Sighting) -> str:
    if not sighting.near_misses:
        return ""
    spots = [counted(one, count).replace(" ", " possible ", 1) for one, count in sighting.near_misses.items()]
    verb = "is" if sum(sighting.near_misses.values()) == 1 else "are"
    return f"{listed(spots)} {verb} outlined with dots, and not counted."


def look_alikes(sighting: Sighting) -> str:
    findings = sighting.findings
    if not BRIGHT_LESIONS & set(sighting.counted):
        return ""
    has_exudates = len(sighting.counted.get(Finding.HARD_EXUDATES, ())) > 0
    outlined = "with dashed outlines" if len(sighting) else "outlined"
    return sentences(
        *(
            f"The {APPEARANCES[kind]} {outlined} look like {NAMES[kind]}."
            for kind in look_alikes_in(findings, sighting.area.cells)
            if kind not in sighting.counted
        ),
        UNTOLD_LOOK_ALIKES if has_exudates and Finding.DRUSEN not in findings.margins else "",
    )


def look_alikes_in(findings: Findings, cells: np.ndarray) -> list[Finding]:
    return [kind for kind in findings.among(LOOK_ALIKES) if len(findings.spots(kind).touching(cells))]


def unreadable_share(findings: Findings, cells: np.ndarray) -> float:
    """Of a bool map that isn't empty."""
    return np.count_nonzero(cells & findings.unreadable) / np.count_nonzero(cells)


def unreadable_part(sighting: Sighting) -> str:
    share = unreadable_share(sighting.findings, sighting.area.cells)
    return f"The hatched {share:.0%} couldn't be read." if share >= MENTIONED_UNREADABLE_SHARE else ""


def other_disease(findings: Findings) -> str:
    return OTHER_DISEASE if (findings.other_disease or 0) >= FLAGGED_FROM else ""
