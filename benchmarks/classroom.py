"""A class of 30 on loopback, and batches of 100 and 1,000 photos: `python -m benchmarks.classroom --data DIR`."""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.running import Visitor, run_medvqa, serving
from medvqa.answers.wording import SUGGESTIONS

VISITORS = 30
FURTHER_PHOTOS = 300
QUESTIONS = (
    *SUGGESTIONS,
    "Is the fovea free of exudates?",
    "How far is the nearest exudate from the fovea?",
    "Is the optic disc in this region?",
    "Is there DME?",
)


def consult(visitor: Visitor, photo: Path) -> tuple[str, list[float]]:
    """The page's answers, and the wait for each follow-up. The questions come with no pause."""
    visitor.send("open", photo)
    visitor.do("circle", points=[(500, 400)], radius=120)
    waits = []
    for question in QUESTIONS:
        started = time.perf_counter()
        slots = visitor.do("ask", text=question)["slots"]
        waits.append(time.perf_counter() - started)
    return slots["ask_grade"] + slots["ask_history"], waits


def classroom(photos: list[Path], device: str) -> None:
    with serving(device) as server:
        alone = {photo: consult(Visitor(server.url), photo)[0] for photo in photos[:VISITORS]}
        for title, chosen in (("Different photos", photos[:VISITORS]), ("The same photo", photos[:1] * VISITORS)):
            visitors, started = [Visitor(server.url) for _ in chosen], time.perf_counter()
            with ThreadPoolExecutor(VISITORS) as pool:
                answers, waits = zip(*pool.map(consult, visitors, chosen), strict=True)
            same = sum(answer == alone[photo] for answer, photo in zip(answers, chosen, strict=True))
            print(f"{title}: {same} of {VISITORS} visitors got the answers given alone")
            print(
                f"  {time.perf_counter() - started:.0f} s in all; 95% of follow-ups in {np.percentile(waits, 95):.2f} s"
            )
        memory = [server.memory_mb]
        for count, photo in enumerate(itertools.islice(itertools.cycle(photos), FURTHER_PHOTOS), 1):
            Visitor(server.url).send("open", photo)  # nobody leaves, which is the worst case
            memory += [server.memory_mb] if count % 100 == 0 else []
        print(f"Memory after 0, 100, 200 and 300 more photos: {np.round(memory)} MB; peak {server.peak_mb:.0f} MB")


def batches(photos: list[Path], device: str) -> None:
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for number, photo in zip(range(count), itertools.cycle(photos)):
                Path(folder, f"{number}.jpg").symlink_to(photo.resolve())
            run = run_medvqa("batch", folder, "--out", Path(folder, "grades.csv"), "--device", device)
        print(f"Batch of {count}: {run.seconds:.0f} s, peak {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds idrid/")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    full_size = sorted(args.data.glob("idrid/A*/1*/*/*.jpg"))
    classroom(full_size, args.device)
    batches(full_size, args.device)
