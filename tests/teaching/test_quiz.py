import pytest
from hypothesis import given
from hypothesis import strategies as st

from medvqa.errors import MedVQAError
from medvqa.teaching.classroom import Classroom
from medvqa.teaching.grades import Grade
from medvqa.teaching.quiz import MAX_MARKS, Quiz, Score
from medvqa.teaching.simulated_cases import SIMULATED_CASES


def started(classroom):
    classroom.start_round(quiz := Quiz())
    return quiz


def test_random_rounds_give_every_case_once_and_then_end():
    quiz = started(classroom := Classroom())
    assert len(quiz.order) == 10
    while case := quiz.current:
        classroom.answer(quiz, case, case.reference, Grade.TWO)
        quiz.move_on(case)
        classroom.start_round(quiz)
    assert sorted(quiz.order, key=SIMULATED_CASES.index) == list(SIMULATED_CASES)
    assert quiz.score == Score(30, 30, sum(case.reference is Grade.TWO for case in SIMULATED_CASES))


@pytest.mark.parametrize(("order", "numbers"), [("3,1", [3, 1]), ("1-3, 9,", [1, 2, 3, 9]), ("7 5 – 4", [7, 5, 4])])
def test_a_fixed_order(order, numbers):
    assert [case.title for case in started(Classroom(order=order)).order] == [f"Case {n}" for n in numbers]


@pytest.mark.parametrize(
    ("order", "cause"), [("0", "1 to 30"), ("29-31", "case 31"), ("1-3,2", "2 twice"), ("", "list"), ("a", "list")]
)
def test_a_wrong_order_is_refused(order, cause):
    with pytest.raises(MedVQAError, match=cause):
        Classroom(order=order)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3), st.sampled_from(Grade)), max_size=40))
def test_repeated_and_stale_steps_never_skip_a_case_or_count_twice(steps):
    quiz = started(classroom := Classroom(order="1-3"))
    first = {}
    for answering, index, guess in steps:
        case = SIMULATED_CASES[index]
        if answering:
            if case == quiz.current:
                first.setdefault(case, guess)
            classroom.answer(quiz, case, guess, Grade.ZERO)
        else:
            quiz.move_on(case)
    assert {case: attempt.guess for case, attempt in quiz.attempts.items()} == first
    assert all(case in first for case in quiz.order[: quiz.position])
    for case in SIMULATED_CASES[:4]:
        assert classroom.counts(case) == {grade: int(first.get(case) is grade) for grade in Grade}


def test_a_click_removes_only_the_mark_within_reach():
    quiz = started(Classroom())
    for x in (100, 110, 120, 111):
        quiz.toggle_mark(quiz.current, (x, 50), reach=3)
    assert quiz.marks == [(100, 50), (120, 50)]


def test_no_mark_vanishes_in_silence():
    quiz = started(Classroom())
    for x in range(MAX_MARKS):
        quiz.toggle_mark(quiz.current, (x, 0), reach=0.5)
    with pytest.raises(MedVQAError, match="remove one"):
        quiz.toggle_mark(quiz.current, (0, 99), reach=0.5)
    assert len(quiz.marks) == MAX_MARKS


def test_a_case_is_held_back_from_each_student_until_they_answer_it():
    classroom = Classroom(order="1-2", hold_back=True)
    one, other = started(classroom), started(classroom)
    classroom.answer(one, SIMULATED_CASES[0], Grade.ONE, Grade.ONE)
    assert [classroom.holds_back(case, one) for case in SIMULATED_CASES[:3]] == [False, True, False]
    assert classroom.holds_back(SIMULATED_CASES[0], other)
    assert classroom.is_teacher(f" {classroom.teacher_code.upper()}")
    assert not classroom.is_teacher("") and not classroom.is_teacher("é")
    assert not Classroom().holds_back(SIMULATED_CASES[0], other)


@pytest.mark.parametrize(("order", "length"), [("1-5", 3), (None, 10)])
def test_a_lost_quiz_goes_on_from_the_case_on_the_screen(order, length):
    Classroom(order=order).resume(quiz := Quiz(), SIMULATED_CASES[2])
    assert quiz.current == SIMULATED_CASES[2]
    assert len(set(quiz.order)) == len(quiz.order) == length
