"""Finding a negation that the network took for a filler, which would turn the answer into its opposite."""

import re
from collections.abc import Sequence

from medvqa.answers.query import Form
from medvqa.inference.text.tags import FILLER
from medvqa.inference.text.words import Word

NOT = "not(?! sure)"
NEGATIONS = (
    rf"{NOT}|no(?!\.? of)|(?:do|does|is|are)n'?t(?= have| contain| show| covered| affected| involved)|none|without|"
    r"free|clear of|devoid|lack(?:s|ing)?|absent|absence|missing|negative|ruled?(?: out)?|excluded?"
)
WHERE_THERE_ARE_NONE = f"{NEGATIONS}|clear|empty|zero|spare[sd]?|avoids?|unaffected|uninvolved"
# The other forms have no opposite, or one that the network knows: "no exudates?" is Form.ABSENCE.
NEGATED_BY: dict[str, str] = {
    **dict.fromkeys((Form.COUNT, Form.AREA, Form.SHARE, Form.QUADRANTS, Form.LOCATION), WHERE_THERE_ARE_NONE),
    **dict.fromkeys((Form.DISTANCE, Form.GRADE, Form.EYE), NOT),
    Form.MOST: f"{WHERE_THERE_ARE_NONE}|less|least|fewer|fewest|lowest|smallest",
    Form.REFERABLE: f"{NEGATIONS}|unlikely|dismiss(?:ed)?|or better",
    Form.GRADABLE: f"{NEGATIONS}|cannot|poor|bad|low|limits?",
    Form.ABSENCE: "not(?= clear| free| spared| absent)",
}
# These negate nothing: "or not", "at least", "good enough to rule out", "yes/no", "exudates (not drusen)".
UNLESS_AFTER = r"(?<!\bor )(?<!\bat )(?<!enough to )(?<![/(])"
UNNEGATED_TAGS = (FILLER, "lesions")  # "clear" is tagged as the lesions that a place is clear of
CLAUSE = re.compile(r"(?:[^.,;:!?]|[.,](?=\d| of))+\??")


def dropped_negations(form: str, question: str, words: Sequence[Word], tags: Sequence[str]) -> list[int]:
    """The indices of the words that negate a question of this form, but whose tags don't.

    A patient's history is full of harmless negations, so only the clauses that ask are searched.
    """
    if form not in NEGATED_BY:
        return []
    meaningful = [word.start for word, tag in zip(words, tags, strict=True) if tag != FILLER]
    clauses = list(CLAUSE.finditer(question))
    asking = [one for one in clauses if one[0].endswith("?") or any(at in range(*one.span()) for at in meaningful)]
    pattern = re.compile(rf"{UNLESS_AFTER}\b(?:{NEGATED_BY[form]})\b", re.IGNORECASE)
    spans = [found.span() for clause in asking or clauses[-1:] for found in pattern.finditer(question, *clause.span())]
    return [
        index
        for index, word in enumerate(words)
        if tags[index] in UNNEGATED_TAGS and any(word.start in range(*span) for span in spans)
    ]
