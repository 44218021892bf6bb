"""Writing the fundus answerability data in VizWiz's layout, for the answerability recipe."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from medvqa.answers.query import Form, Place, Query
from medvqa.files.idrid import IdridPhoto, read_idrid
from medvqa.files.photo import open_photo
from medvqa.retina.view import view_of
from train.data.building import check_empty
from train.data.items import SPLITS
from train.engine.storage import write_json
from train.grounded.text.sampling import drawn_questions, validation_questions
from train.grounded.vision.cameras import Rng, pick
from train.grounded.vision.degradations import DEGRADATIONS
from train.grounded.vision.impostors import TRAINED_KINDS, ultra_widefield

QUESTIONS_PER_PICTURE = 12
PICTURE_PX = 448
PLACES_WITHOUT_THE_MACULA = (Place.UNSTATED, Place.WHOLE, Place.CHOSEN, Place.NEAR_DISC)


@dataclass(frozen=True, eq=False)
class Case:
    pixels: np.ndarray
    gradable: bool
    shows_macula: bool = True

    def can_answer(self, query: Query) -> bool:
        needs_macula = query.form is Form.DISTANCE or query.place not in PLACES_WITHOUT_THE_MACULA
        return self.gradable and query.is_answerable and (self.shows_macula or not needs_macula)


def build_fundus_answerability(idrid: Path, out: Path, photos: int, seed: int = 42) -> dict[str, int]:
    """From up to `photos` training photos, and a third as many in the other splits. Returns each split's size."""
    check_empty(out)
    rng = np.random.default_rng(seed)
    unseen = validation_questions()
    asked = {"train": drawn_questions(1000, seed), "val": unseen[::2], "test": unseen[1::2]}
    counts = {}
    for split in SPLITS:
        available = [photo for photo in read_idrid(idrid) if photo.split == split]
        count = photos if split == "train" else max(4, photos // 3)
        chosen = available[:: max(1, len(available) // count)][:count]
        questions = asked[split]
        (out / split).mkdir(parents=True)
        records = []
        for number, case in enumerate(_cases(chosen, rng)):
            picture, name = Image.fromarray(case.pixels), f"{number:05}.jpg"
            picture.thumbnail((PICTURE_PX, PICTURE_PX))
            picture.save(out / split / name, quality=92)
            for text, query in (questions[i] for i in rng.choice(len(questions), QUESTIONS_PER_PICTURE, replace=False)):
                records.append({"image": name, "question": text, "answerable": int(case.can_answer(query))})
        write_json(out / f"{split}.json", records)
        counts[split] = len(records)
    return counts


def _cases(photos: Sequence[IdridPhoto], rng: Rng) -> Iterator[Case]:
    """Each photo, and for each a picture that can't be graded: it degraded, its macula cut off, or no fundus at all."""
    views = [view_of(open_photo(photo.path)) for photo in photos]
    for index, (photo, view) in enumerate(zip(photos, views, strict=True)):
        yield Case(view.pixels, gradable=True)
        if index % 4 == 0 and photo.disc and photo.fovea:
            disc, fovea = (view.frame.to_view(*point)[0] for point in (photo.disc, photo.fovea))
            edge = round(0.65 * fovea + 0.35 * disc)
            yield Case(
                view.pixels[:, edge:] if disc > edge else view.pixels[:, :edge], gradable=True, shows_macula=False
            )
        elif index % 4 == 1:
            yield Case(pick((*TRAINED_KINDS, ultra_widefield), rng)([view.pixels], rng), gradable=False)
        else:
            yield Case(DEGRADATIONS[rng.choice(list(DEGRADATIONS))](view.pixels, rng), gradable=False)
