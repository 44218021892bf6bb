"""Questions with their tags written in: "any «hard_exudates lipid» «near by» the «on_disc nerve»?"

Unmarked words are fillers, and of nested tags the outer one counts. `¶` stands where another question starts.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from medvqa.answers.query import DECLINED_FORMS, Form, Query
from medvqa.inference.text.reader import query_of
from medvqa.inference.text.tags import FILLER
from medvqa.inference.text.words import WORD, Word, normalised

TAG_NAME = re.compile(r"«\w+ ")
MARK = re.compile(r"(«\w+ |»|¶)")


class Marked(NamedTuple):
    markup: str
    form: Form
    is_tagged: bool = True  # if not, only its form is known

    @property
    def text(self) -> str:
        """As a user would type it."""
        return normalised(MARK.sub("", self.markup))

    @property
    def teaches_tags(self) -> bool:
        """The words of a declined form don't matter, but for the name of a disease."""
        return self.is_tagged and (self.form not in DECLINED_FORMS or self.form in (Form.OTHER_DISEASE, Form.SEVERAL))

    def labels_of(self, words: Sequence[Word]) -> tuple[list[str], list[bool]]:
        """For each of the text's `words`: its tag, and whether another question starts with it."""
        tags: list[str] = []  # for each character
        open_tags: list[str] = []
        cuts = []
        for part in MARK.split(self.markup):
            if part == "»":
                open_tags.pop()
            elif part == "¶":
                cuts.append(len(tags))
            elif TAG_NAME.fullmatch(part):
                open_tags.append(part[1:-1])
            else:
                tags += [open_tags[0] if open_tags else FILLER] * len(normalised(part))
        starts = {next((word for word in words if word.start >= cut), None) for cut in cuts}
        return [tags[word.start] for word in words], [word in starts for word in words]

    def query(self) -> Query:
        """What its tags compose to. Two questions in one are Form.SEVERAL."""
        words = [Word(match[0].lower(), *match.span()) for match in WORD.finditer(self.text)]
        return query_of(self.form, self.text, words, self.labels_of(words)[0])
