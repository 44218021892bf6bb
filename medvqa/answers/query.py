"""What a question asks: the meaning that ELECTRA reads out of the user's words."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Form(StrEnum):
    PRESENCE = auto()  # "Are there ...?"
    ABSENCE = auto()  # "Is it free of ...?"
    COUNT = auto()
    AREA = auto()
    LOCATION = auto()
    DISTANCE = auto()  # from the fovea to the nearest one
    GRADE = auto()
    EDEMA = auto()  # "Is there DME?"
    REASON = auto()  # "Why this grade?"
    EYE = auto()  # left or right
    # The rest are recognised so that they can be declined by name.
    CENTRE_INVOLVEMENT = auto()
    RETINOPATHY = auto()
    TREATMENT = auto()
    PROGNOSIS = auto()
    OTHER_DISEASE = auto()
    SEVERAL = auto()
    UNRELATED = auto()


class Finding(StrEnum):
    HARD_EXUDATES = auto()
    HAEMORRHAGES = auto()
    MICROANEURYSMS = auto()
    COTTON_WOOL_SPOTS = auto()
    DISC = auto()
    FOVEA = auto()
    DRUSEN = auto()
    SCARS = auto()  # and atrophy
    REFLECTIONS = auto()
    MARKS = auto()  # arrows, lines and text that someone added


class Place(StrEnum):
    UNSTATED = auto()  # the chosen region if there is one, else the whole photo
    WHOLE = auto()
    CHOSEN = auto()  # "this region", "here"
    FOVEA = auto()
    MACULA = auto()
    OUTSIDE_FOVEA = auto()
    OUTSIDE_MACULA = auto()
    NEAR_DISC = auto()
    SUPERIOR = auto()
    INFERIOR = auto()
    NASAL = auto()
    TEMPORAL = auto()
    SUPEROTEMPORAL = auto()
    SUPERONASAL = auto()
    INFEROTEMPORAL = auto()
    INFERONASAL = auto()
    UPPER_HALF = auto()
    LOWER_HALF = auto()
    UNKNOWN = auto()  # a place that has no definition here, such as "along the arcades"


LESIONS = (Finding.HARD_EXUDATES, Finding.HAEMORRHAGES, Finding.MICROANEURYSMS, Finding.COTTON_WOOL_SPOTS)
LOOK_ALIKES = (Finding.DRUSEN, Finding.SCARS, Finding.REFLECTIONS, Finding.MARKS)
FORMS_ABOUT_A_FINDING = (Form.PRESENCE, Form.ABSENCE, Form.COUNT, Form.AREA, Form.LOCATION, Form.DISTANCE)
ANSWERABLE_FORMS = (*FORMS_ABOUT_A_FINDING, Form.GRADE, Form.EDEMA, Form.REASON, Form.EYE)


@dataclass(frozen=True)
class Query:
    """A question's meaning. `finding` and `place` are set only for FORMS_ABOUT_A_FINDING."""

    form: Form
    finding: Finding | None = None
    place: Place | None = None

    @property
    def is_answerable(self) -> bool:
        return self.form in ANSWERABLE_FORMS and self.place is not Place.UNKNOWN
