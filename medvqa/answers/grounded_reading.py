"""A reading that answers from findings: it decides what is asked, where, and whether to decline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from medvqa.answers import grading
from medvqa.answers.answer import Answer, Summary
from medvqa.answers.claim import Judge
from medvqa.answers.confidence import Calibration
from medvqa.answers.export import lesion_records, mask_in_photo
from medvqa.answers.follow_ups import completed, is_follow_up, last_asked, uses_chosen_region
from medvqa.answers.measurements import COLUMNS, answered_columns, layout_columns
from medvqa.answers.places import Layout, area_of
from medvqa.answers.query import ANY_LESION, LANDMARKS, LESIONS, Finding, Form, Place, Query, either
from medvqa.answers.reading import GRADE_QUESTION, Reading, no_region_chosen
from medvqa.answers.refusals import CAN_ASK, UNSURE, Refusal, findings_in, not_reliable, refusal_of
from medvqa.answers.rules import Rules, Verdict, unsupported
from medvqa.answers.verdicts import DECLINED_PART, together, verdict_on
from medvqa.answers.wording import restated, sentences, without_repeats
from medvqa.errors import MedVQAError
from medvqa.findings import CERTAIN, Correction, Findings, finding_named
from medvqa.region import Region
from medvqa.retina.quality import Flaw

MAX_QUESTIONS_AT_ONCE = 6
UNREADABLE = "unreadable"
NOTHING_BEFORE = "That reads as a follow-up, but no earlier question says what it is about."
FLAGS_IGNORE_CORRECTIONS = "The flag was judged before your corrections."


@dataclass(frozen=True, eq=False)
class GroundedReading(Reading):
    flaw: Flaw | None  # why there are no findings
    understand: Callable[[str], tuple[Query, ...]]  # empty if the question is unclear
    calibrations: dict[str, Calibration]
    judge: Judge
    corrections: tuple[Correction, ...] = ()

    def answer(self, queries: Sequence[Query], region: Region | None = None, after: Answer | None = None) -> Answer:
        """As `ask`, for a question that is already understood."""
        answer = self._answer_to(queries, region, after)
        return self._finished(answer, answer.understood)

    def ask_again(self, answer: Answer) -> Answer:
        return self._finished(self._answer_to(answer.queries, answer.region, None), answer.question)

    @property
    def summary(self) -> Summary:
        grade, eye, referable = (self.answer([Query(form)]) for form in (Form.GRADE, Form.EYE, Form.REFERABLE))
        return Summary(replace(grade, question=GRADE_QUESTION), eye, referable)

    def corrected(self, correction: Correction) -> "GroundedReading":
        point = self.view.frame.to_view(correction.x, correction.y)
        findings = self._found().corrected(correction.action, point, finding_named(correction.finding))
        return replace(self, findings=findings, corrections=(*self.corrections, correction))

    @property
    def mask_names(self) -> tuple[str, ...]:
        return (*(finding.value for finding in self.findings.margins), UNREADABLE) if self.findings else ()

    def mask(self, name: Finding | str) -> np.ndarray:
        findings = self._found()
        margin = -findings.readability if name == UNREADABLE else findings.margin(self._known(name))
        return mask_in_photo(margin, (margin > 0) & findings.retina, self.view.frame, self.photo_size)

    def lesions(self, name: Finding | str) -> list[dict[str, Any]]:
        return lesion_records(self._rules(self._found(), None), self._known(name), self.view.frame)

    def measurements(self) -> dict[str, Any]:
        rules = self._rules(self.findings, None) if self.findings else None
        return {
            **dict.fromkeys(COLUMNS),
            "width_px": self.photo_size[0],
            "height_px": self.photo_size[1],
            "corrected": bool(self.corrections),
            **(layout_columns(rules, self.view.frame) if rules else {}),
            **answered_columns(lambda query: self._verdict(rules, query)[0].value),
        }

    def _found(self) -> Findings:
        if self.findings is None:
            raise MedVQAError(str(self.flaw))
        return self.findings

    def _known(self, name: Finding | str) -> Finding:
        finding = finding_named(name)
        if finding not in LANDMARKS and finding not in self._found().margins:
            raise MedVQAError(not_reliable([finding]))
        return finding

    @cached_property
    def _spot_scores(self) -> dict[tuple[Finding, int], float]:
        return {}

    def _rules(self, findings: Findings, region: Region | None) -> Rules:
        chosen = None if region is None else area_of(region, findings, self.view.frame, self.photo_size)
        layout = Layout(findings, chosen, self.laterality)
        return Rules(layout, region, self.calibrations, self.judge, self._spot_scores)

    def _answer(self, question: str, region: Region | None) -> Answer:
        return self._answer_after(question, region, None)

    def _answer_after(self, question: str, region: Region | None, after: Answer | None) -> Answer:
        return self._answer_to(self.understand(question), region, after)

    def _answer_to(self, asked: Sequence[Query], region: Region | None, after: Answer | None) -> Answer:
        if after and asked and is_follow_up(asked[0]):
            region = region or after.region
        earlier, queries = last_asked(after) if after else None, []
        for query in asked if len(asked) <= MAX_QUESTIONS_AT_ONCE else [Query(Form.SEVERAL)]:
            earlier = self._within_the_model(completed(query, earlier, region is not None))
            queries.append(earlier)
        if region is None and any(uses_chosen_region(query) and not _fault(query) for query in queries):
            raise no_region_chosen()
        region = region if any(map(uses_chosen_region, queries)) else None
        rules = self._rules(self.findings, region) if self.findings else None
        results = [self._verdict(rules, query) for query in queries] or [self._refused(Refusal(UNSURE))]
        verdicts = [verdict for verdict, _ in results]
        verdict = verdicts[0]
        if len(verdicts) > 1:
            values = "; ".join(one.value or DECLINED_PART for one in verdicts)
            verdict = together(verdicts, values, without_repeats(" ".join(one.explanation for one in verdicts)))
        is_flag = all(query.form is Form.REFERABLE for query in queries) and verdict.value is not None
        return Answer(
            verdict.value,
            None if verdict.confidence is None else round(float(verdict.confidence), 4),
            float(verdict.answerability),
            " ".join(restated(query, region) for query in queries if not _fault(query)),
            sentences(verdict.explanation, FLAGS_IGNORE_CORRECTIONS if is_flag and self.corrections else ""),
            bool(self.corrections) and not is_flag and not all(map(_fault, queries)),
            tuple(queries),
            verdict.evidence,
            next((suggestion for _, suggestion in results if suggestion), ""),
            region=region,
        )

    def _within_the_model(self, query: Query) -> Query:
        """Narrows "any lesion" to those that this model finds. The restated question lists them."""
        if query.finding != ANY_LESION or self.findings is None:
            return query
        return replace(query, finding=either(*self.findings.among(LESIONS)))

    def _verdict(self, rules: Rules | None, query: Query) -> tuple[Verdict, str]:
        """The verdict on a completed query, and the question to suggest if it is refused."""
        refusal = _fault(query)
        if rules is None:
            if query.form is Form.GRADABLE and not refusal and self.flaw is not Flaw.NOT_FUNDUS:
                confidence = self.calibrations[Finding.DISC].probability(CERTAIN)
                return Verdict("no", f"No. {self.flaw}", grading.NEEDS_NO_VIEW, confidence), ""
            return self._refused(refusal or Refusal(""))
        if refusal := refusal or self._missing_weights(query) or _other_eye(rules, query):
            return self._refused(refusal)
        return verdict_on(rules, query), ""

    def _missing_weights(self, query: Query) -> Refusal | None:
        known = (*self._found().margins, *LANDMARKS)
        if missing := [finding for finding in findings_in(query) if finding not in known]:
            return Refusal(not_reliable(missing), Query(Form.PRESENCE, Finding.HARD_EXUDATES, query.place))
        if query.form is Form.REFERABLE and self._found().referable is None:
            return Refusal(grading.NO_RETINOPATHY_FLAG, Query(Form.DESCRIBE))
        return None

    def _refused(self, refusal: Refusal) -> tuple[Verdict, str]:
        if self.findings is None:
            return unsupported(self.judge, None, str(self.flaw)), ""
        nearest = refusal.nearest
        while nearest and (further := _fault(nearest) or self._missing_weights(nearest)):
            nearest = further.nearest
        if nearest and nearest.place is Place.WHOLE:
            nearest = replace(nearest, place=None)
        suggestion = restated(nearest, defined=False) if nearest else ""
        offer = f"You can ask: “{suggestion}”" if suggestion else CAN_ASK
        return unsupported(self.judge, self.findings, f"{refusal.reason} {offer}"), suggestion


def _fault(query: Query) -> Refusal | None:
    """What is wrong with a completed query itself."""
    if (refusal := refusal_of(query)) or not is_follow_up(query):
        return refusal
    form = Form.PRESENCE if query.form is Form.UNSTATED else query.form
    return Refusal(NOTHING_BEFORE, replace(query, form=form, finding=Finding.HARD_EXUDATES))


def _other_eye(rules: Rules, query: Query) -> Refusal | None:
    if query.eye is None or query.form is Form.EYE:
        return None
    side = grading.eye(rules, Query(Form.EYE))
    if side.value is None or side.is_borderline:
        return Refusal(f"It isn't sure that this is the {query.eye} eye. {side.explanation}", replace(query, eye=None))
    reason = f"This photo shows the {side.value} eye, and the question is about the {query.eye}."
    return None if side.value == query.eye else Refusal(reason, replace(query, eye=None))
