"""The questions that the labels of a cases folder answer."""

from collections.abc import Sequence
from dataclasses import replace

from medvqa.answers.reading import GRADE_QUESTION
from medvqa.errors import MedVQAError
from medvqa.teaching.cases import TeachingCase
from train.data.items import DECLINED, Item
from train.data.protocol import about_exudates, about_grade


def labelled(cases: Sequence[TeachingCase]) -> list[TeachingCase]:
    """Those with a label, and each photo once. A mask alone says whether there are exudates."""
    found: dict[object, TeachingCase] = {}
    for case in map(_with_exudates_label, cases):
        if case.exudates is None and case.gradable:
            continue
        first = found.setdefault(case.path.resolve(), case)
        if (first.grade, first.exudates, first.patient) != (case.grade, case.exudates, case.patient):
            raise MedVQAError(f"{case.origin} names the same photo as an earlier row, with other labels.")
    if not found:
        raise MedVQAError("No case has a label, so fill in the column grade (0, 1 or 2) or exudates (yes or no).")
    return list(found.values())


def about_cases(cases: Sequence[TeachingCase]) -> list[Item]:
    """For `labelled` cases: three questions for a grade, and one for `exudates` or for a photo that is ungradable."""
    return [replace(item, patient=case.patient) for case in cases for item in _about(case)]


def _about(case: TeachingCase) -> list[Item]:
    if not case.gradable:
        return [Item(case.path, GRADE_QUESTION, None, "ungradable", DECLINED)]
    return (
        [about_exudates(case.path, bool(case.exudates))] if case.grade is None else about_grade(case.path, case.grade)
    )


def _with_exudates_label(case: TeachingCase) -> TeachingCase:
    if not case.gradable:  # its blank mask or its "no" only means that nothing could be seen
        return replace(case, exudates=None)
    try:
        mask = case.exudate_mask() if case.exudates is None else None
    except MedVQAError as error:
        raise MedVQAError(f"{case.origin}: {error}") from None
    return case if mask is None else replace(case, exudates=bool(mask.any()))
