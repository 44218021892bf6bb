"""A reading that answers from findings: it decides what is asked, where, and whether to decline."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from medvqa.answers.answer import Answer
from medvqa.answers.claim import Judge
from medvqa.answers.places import area_of, words_for
from medvqa.answers.query import LESIONS, Finding, Form, Place, Query
from medvqa.answers.reading import Reading, no_region_chosen
from medvqa.answers.rules import Calibration, Rules, Verdict
from medvqa.answers.wording import ABOUT_LANDMARKS, CAN_ASK, REFUSALS, UNKNOWN_PLACE, UNSURE, not_reliable, restated
from medvqa.errors import MedVQAError
from medvqa.findings import Correction
from medvqa.region import Region
from medvqa.retina.quality import Flaw


@dataclass(frozen=True, eq=False)
class GroundedReading(Reading):
    flaw: Flaw | None  # why there are no findings
    understand: Callable[[str], tuple[Query, ...]]  # empty if the question is unclear
    calibrations: dict[str, Calibration]
    judge: Judge
    corrections: tuple[Correction, ...] = ()

    def corrected(self, correction: Correction) -> "GroundedReading":
        """A new reading with one more correction. This one is unchanged, so keeping it is the undo."""
        if self.findings is None:
            raise MedVQAError(str(self.flaw))
        point = self.view.frame.to_view(correction.x, correction.y)
        findings = self.findings.corrected(correction.action, point, correction.finding)
        return replace(self, findings=findings, corrections=(*self.corrections, correction))

    def _answer(self, question: str, region: Region | None) -> Answer:
        query, answerability = next(iter(self.understand(question)), None), float(self.findings is not None)
        if query is None or (refusal := _refusal(query)):
            reason = self.flaw or f"{refusal if query else UNSURE} {CAN_ASK}"
            return Answer(None, None, _declined(answerability), "", str(reason), query=query)
        region = _region_meant(query, region)
        verdict = self._verdict(query, region)
        return Answer(
            verdict.value,
            None if verdict.confidence is None else round(verdict.confidence, 4),
            _declined(answerability) if verdict.value is None else round(answerability, 4),
            restated(query, words_for(region)),
            verdict.explanation,
            bool(self.corrections),
            query,
            verdict.evidence,
        )

    def _verdict(self, query: Query, region: Region) -> Verdict:
        if self.findings is None:
            return Verdict(None, str(self.flaw))
        rules = Rules(self.findings, self.calibrations)
        if query.finding is None:
            return rules.eye() if query.form is Form.EYE else rules.grade(query.form)
        if query.finding in LESIONS and query.finding not in self.findings.margins:
            return Verdict(None, f"{not_reliable(query.finding)} {CAN_ASK}")
        area = area_of(region, self.findings, self.view.frame, self.photo_size)
        return rules.about(query.form, query.finding, area, words_for(region))


def _refusal(query: Query) -> str | None:
    if query.place is Place.UNKNOWN:
        return UNKNOWN_PLACE
    if query == Query(Form.ABSENCE, Finding.FOVEA, Place.UNSTATED):  # "Is the fovea spared?" doesn't say of what
        return UNSURE
    if query.finding and query.finding not in LESIONS and query.form not in ABOUT_LANDMARKS:
        return REFUSALS[Form.OTHER_DISEASE]
    return REFUSALS.get(query.form)


def _region_meant(query: Query, chosen: Region | None) -> Region:
    if query.place is Place.CHOSEN and chosen is None:
        raise no_region_chosen()
    if query.place in (Place.CHOSEN, Place.UNSTATED):
        return chosen or Place.WHOLE
    return query.place or Place.WHOLE


def _declined(answerability: float) -> float:
    """The head sees neither the region nor the rules, so a refusal that it didn't foresee overrides its score."""
    return round(answerability, 4) if answerability < 0.5 else 0.0
