"""Writing the fundus answerability data in VizWiz's layout, for the answerability recipe."""

from pathlib import Path

import numpy as np
from PIL import Image

from train.data.building import check_empty
from train.data.items import SPLITS
from train.engine.storage import write_json
from train.grounded.text.sampling import drawn_questions, validation_questions
from train.grounded.vision.answerability import answerability_cases
from train.grounded.vision.corpus import load_corpus

QUESTIONS_PER_PICTURE = 12
PICTURE_PX = 448


def build_fundus_answerability(idrid: Path, out: Path, photos: int, seed: int = 42) -> dict[str, int]:
    """From up to `photos` training photos, and a third as many in the other splits. Returns each split's size."""
    check_empty(out)
    rng = np.random.default_rng(seed)
    unseen = validation_questions()
    asked = {"train": drawn_questions(1000, seed), "val": unseen[::2], "test": unseen[1::2]}
    counts = {}
    for split in SPLITS:
        samples = load_corpus(idrid, None, (split,), limit=photos if split == "train" else max(4, photos // 3))
        questions = asked[split]
        (out / split).mkdir(parents=True)
        records = []
        for number, case in enumerate(answerability_cases(samples, [], rng)):
            picture, name = Image.fromarray(case.pixels), f"{number:05}.jpg"
            picture.thumbnail((PICTURE_PX, PICTURE_PX))
            picture.save(out / split / name, quality=92)
            for text, query in (questions[i] for i in rng.choice(len(questions), QUESTIONS_PER_PICTURE, replace=False)):
                records.append({"image": name, "question": text, "answerable": int(case.can_answer(query))})
        write_json(out / f"{split}.json", records)
        counts[split] = len(records)
    return counts
