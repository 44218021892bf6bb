"""The fixed sentences of answers: restated questions, caveats and refusals."""

from collections.abc import Sequence

from medvqa.answers.query import LESIONS, Finding, Form, Query

NAMES = {
    Finding.HARD_EXUDATES: "hard exudates",
    Finding.HAEMORRHAGES: "haemorrhages",
    Finding.MICROANEURYSMS: "microaneurysms",
    Finding.COTTON_WOOL_SPOTS: "cotton-wool spots",
    Finding.DISC: "the optic disc",
    Finding.FOVEA: "the fovea",
}
NOT_A_DEVICE = "For research and teaching only. This is not a medical device."
LOOK_ALIKES = "Drusen and scars can look alike."
NOT_ASSESSED = "Retinopathy was not assessed."
NEEDS_OCT = "A photograph can't show or exclude edema itself: that needs OCT."
GRADE_RULE = (
    "Grade 0 means no hard exudates, 1 some but none within 1 disc diameter of the fovea, and 2 some within it."
)
CAN_ASK = (
    "You can ask for the DME risk grade and its reason; whether there are hard exudates in the photo, the fovea, "
    "the macula, a quadrant or a chosen region; their number, total area, place and distance from the fovea; "
    "whether a region holds the optic disc; and which eye this is."
)
SUGGESTIONS = (
    "Are there hard exudates in this region?",
    "Any exudates in the macula?",
    "Why this grade?",
    "Where are the exudates?",
    "How many exudates are there?",
    "Which eye is this?",
)
UNSURE = "The question wasn't understood well enough to answer."
UNKNOWN_PLACE = "That place has no definition here, so pick it as a region and ask about “this region”."
REFUSALS = {
    Form.CENTRE_INVOLVEMENT: "Centre involvement, thickening and fluid need OCT or a stereo examination.",
    Form.RETINOPATHY: "Diabetic retinopathy is not assessed or graded here.",
    Form.TREATMENT: "Treatment, referral and follow-up are for a clinician to decide.",
    Form.PROGNOSIS: "Vision and prognosis can't be told from one photograph.",
    Form.OTHER_DISEASE: "Other diseases and findings are not assessed here.",
    Form.SEVERAL: "That reads as more than one question, so ask them one at a time.",
    Form.UNRELATED: "That isn't a question that this model can answer from the photo.",
}
_ABOUT_THE_EYE = {
    Form.GRADE: "What is the DME risk grade?",
    Form.EDEMA: "Is there diabetic macular edema?",
    Form.REASON: "Why this DME risk grade?",
    Form.EYE: "Which eye is this?",
}
_ABOUT_LESIONS = {
    Form.PRESENCE: "Are there {name} {where}?",
    Form.ABSENCE: "Are {name} absent {where}?",
    Form.COUNT: "How many {name} are there {where}?",
    Form.AREA: "How much area do {name} cover {where}?",
    Form.LOCATION: "Where are the {name} {where}?",
    Form.DISTANCE: "How far from the fovea are the nearest {name} {where}?",
}
ABOUT_LANDMARKS = {
    Form.PRESENCE: "Is {name} {where}?",
    Form.ABSENCE: "Is {name} absent {where}?",
    Form.LOCATION: "Where is {name} {where}?",
}


def restated(query: Query, where: str) -> str:
    """An answerable query as a plain question. `where` is its place in words."""
    if query.finding is None:
        return _ABOUT_THE_EYE[query.form]
    templates = _ABOUT_LESIONS if query.finding in LESIONS else ABOUT_LANDMARKS
    return templates[query.form].format(name=NAMES[query.finding], where=where)


def not_reliable(finding: Finding) -> str:
    name = NAMES[finding] + (" (soft exudates)" if finding is Finding.COTTON_WOOL_SPOTS else "")
    return f"This model doesn't find {name} reliably enough to answer about them."


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
