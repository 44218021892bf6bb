"""What a class shares: the cases, the teacher's choices, and the count of everyone's answers."""

import random
import re
import secrets
import threading
from collections import Counter
from collections.abc import Sequence

from medvqa.errors import MedVQAError
from medvqa.teaching.grades import Grade
from medvqa.teaching.quiz import Case, Quiz
from medvqa.teaching.simulated_cases import SIMULATED_CASES

ROUND_CASES = 10
TEACHER_CODE_BYTES = 4


class Classroom:
    """Threads can share one.

    `cases` defaults to the simulated ones. `order` fixes the quiz, as in "1-5,9"; without it each student gets
    random rounds. `hold_back` keeps the quiz's cases out of Ask until they are answered, and locks the teacher's view.
    """

    def __init__(self, cases: Sequence[Case] | None = None, order: str | None = None, hold_back: bool = False) -> None:
        self.cases: tuple[Case, ...] = tuple(cases or SIMULATED_CASES)
        self.fixed_order = order is not None
        self.quiz_cases = self.cases if order is None else tuple(self.cases[n - 1] for n in self._numbers(order))
        self.teacher_code = secrets.token_hex(TEACHER_CODE_BYTES) if hold_back else None
        self._counts: Counter[tuple[Case, Grade]] = Counter()  # not who gave them, nor when
        self._lock = threading.Lock()

    @property
    def only_simulated(self) -> bool:
        return all(case.simulated for case in self.cases)

    def case_titled(self, title: str | None) -> Case | None:
        return next((case for case in self.cases if case.title == title), None)

    def holds_back(self, case: Case, quiz: Quiz) -> bool:
        """Whether this student must answer `case` in the quiz before Ask will open it."""
        return bool(self.teacher_code) and case in self.quiz_cases and case not in quiz.attempts

    def is_teacher(self, code: str) -> bool:
        """Everyone is, unless cases are held back."""
        return not self.teacher_code or secrets.compare_digest(
            code.strip().lower().encode(), self.teacher_code.encode()
        )

    def next_round(self, quiz: Quiz) -> list[Case]:
        """Cases that the student hasn't had. It is empty once they have had them all."""
        left = [case for case in self.quiz_cases if case not in quiz.order]
        return left if self.fixed_order else random.sample(left, min(ROUND_CASES, len(left)))

    def start_round(self, quiz: Quiz) -> None:
        """Give the student more cases, unless one is open."""
        with self._lock:
            if quiz.current is None:
                quiz.order += self.next_round(quiz)

    def resume(self, quiz: Quiz, case: Case) -> None:
        """Start a quiz from the case that a page still shows, after a restart has lost the one it belonged to."""
        with self._lock:
            if quiz.order or case not in self.quiz_cases:
                return
            if self.fixed_order:
                quiz.order = list(self.quiz_cases[self.quiz_cases.index(case) :])
            else:
                quiz.order = [case]
                quiz.order += self.next_round(quiz)[: ROUND_CASES - 1]

    def answer(self, quiz: Quiz, case: Case, guess: Grade, model_grade: Grade) -> None:
        """Record a student's answer, and count it if it is their first to the case."""
        with self._lock:
            if quiz.answer(case, guess, model_grade):
                self._counts[case, guess] += 1

    def counts(self, case: Case) -> dict[Grade, int]:
        """How many students gave each grade."""
        return {grade: self._counts[case, grade] for grade in Grade}

    def _numbers(self, order: str) -> list[int]:
        numbers: list[int] = []
        for part in re.split(r"\s*[,;]\s*|\s+", re.sub(r"\s*[-–]\s*", "-", order.strip(" ,;"))):
            if not (span := re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", part)):
                raise MedVQAError(f"The quiz's order is a list of case numbers, such as 1-5,9, and not {order[:40]!r}.")
            first, last = int(span[1]), int(span[2] or span[1])
            if wrong := [number for number in (first, last) if not 1 <= number <= len(self.cases)]:
                raise MedVQAError(f"The quiz names case {wrong[0]}, but the cases run from 1 to {len(self.cases)}.")
            step = 1 if first <= last else -1
            numbers += range(first, last + step, step)
        if twice := [number for number, count in Counter(numbers).items() if count > 1]:
            raise MedVQAError(f"The quiz names case {twice[0]} twice.")
        return numbers
