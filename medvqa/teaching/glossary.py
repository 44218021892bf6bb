"""Plain words for the data sets and the figures in a checkpoint's `results`."""

import re
from collections.abc import Iterable

# By a pattern that is searched for in a result's `data`.
DATA_SETS = {
    "IDRiD": "IDRiD is a public set of photos from one clinic and camera in India, graded by its experts. "
    "The model learned from other eyes of the same set, so these are its most favourable figures.",
    "HEI-MED": "HEI-MED is a public set from another camera and population, in the USA. "
    "None of the model's weights or thresholds came from it, but it guided the design, so it isn't a blind test.",
    "PALM|HRF|CHASE": "PALM, HRF and CHASE_DB1 hold eyes without retinopathy, from three more cameras.",
    "clinic|ODIR|JSIEC": "These are everyday photos from other clinics, many of them poor or with other diseases. "
    "Their labels are inferred from each eye's diagnosis, so some are wrong.",
    "X-ray|Pictures": "These pictures are no retinas, so the right answer is to decline.",
    "Simulated": "These pictures were drawn by a program.",
    "degraded|cropped|obscured|drawn on": "The photos were spoilt on purpose, to see whether the model notices.",
    "Model-labelled": "These questions were written and labelled by a language model, not collected from users.",
    "Grammar": "These questions were put together by a program, from words that the model never trained on.",
    "validation": "Validation data helped to choose the model, so figures on it are a little too good.",
    r"\btest": "Test data chose nothing, and was kept for reporting.",
}
# By a pattern that is searched for in a result's `measure`: the term, and what it means.
TERMS = {
    "accuracy": ("Accuracy", "The share of questions answered rightly. A declined question counts as wrong."),
    "on (region|whole|fovea|disc)": (
        "Region, whole, fovea and disc questions",
        "Whether there are hard exudates in a given circle, anywhere, or within 1 disc diameter of the fovea; "
        "and whether the optic disc is in a given circle.",
    ),
    "sensitivity": ("Sensitivity", "Of the eyes that have the finding, the share in which it was reported."),
    "specificity": ("Specificity", "Of the eyes that don't have it, the share that were called clear."),
    "recall": ("Recall", "Of the eyes that have a grade, the share that were given it."),
    "calibration": (
        "Calibration error",
        "The mean gap between the confidence and how often it is right. 0 is best.",
    ),
    "AUPR": ("AUPR", "How well the outlines match the experts', pixel by pixel and over all thresholds. 1 is perfect."),
    "Dice": ("Dice", "How much the outlines and the experts' marks overlap. 1 is perfect."),
    r"\bAUC": ("AUC", "The chance that an eye with the finding scores higher than one without. 0.5 is guessing."),
    "referable": ("Referable retinopathy", "Moderate or worse diabetic retinopathy, which an eye doctor should see."),
    "same grade": ("Same grade", "How often the grade stays as it was when the file is changed in a harmless way."),
    "declined": ("Declined", "The model gave no answer. That is right for a bad picture, and a cost for a good one."),
}


def about_data(name: str) -> str:
    """Sentences on the data set of this name. There are none for one that isn't known."""
    return " ".join(words for pattern, words in DATA_SETS.items() if re.search(pattern, name, re.IGNORECASE))


def terms_in(measures: Iterable[str]) -> list[tuple[str, str]]:
    """The terms that these measures use, each with its meaning."""
    text = "\n".join(measures)
    return [entry for pattern, entry in TERMS.items() if re.search(pattern, text, re.IGNORECASE)]
