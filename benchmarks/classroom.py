"""A class of 30, a worklist of 500, and batches of 100 and 1,000: `python -m benchmarks.classroom --data DIR`."""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.running import Visitor, run_medvqa, serving
from medvqa.answers.wording import SUGGESTIONS

VISITORS = 30
FURTHER_PHOTOS = 300
WORKLIST_PHOTOS = 500
REPORT_PHOTOS = 20
QUESTIONS = (
    *SUGGESTIONS,
    "Is the fovea free of exudates?",
    "How far is the nearest exudate from the fovea?",
    "Is the optic disc in this region?",
    "Is there DME?",
)


def consult(visitor: Visitor, photo: Path) -> tuple[str, list[float]]:
    """The page's answers, and the wait for each follow-up. The questions come with no pause."""
    visitor.open(photo)
    visitor.pick("circle", (500, 400), size=120)
    waits = []
    for question in QUESTIONS:
        started = time.perf_counter()
        visitor.ask(question)
        waits.append(time.perf_counter() - started)
    return visitor.shown["ask_grade"] + visitor.shown["ask_history"], waits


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
            Visitor(server.url).open(photo)  # nobody leaves, which is the worst case
            memory += [server.memory_mb] if count % 100 == 0 else []
        print(f"Memory after 0, 100, 200 and 300 more photos: {np.round(memory)} MB; peak {server.peak_mb:.0f} MB")


def worklist(photos: list[Path], device: str, count: int = WORKLIST_PHOTOS) -> None:
    """One visitor reads a long list. Most of its photos are parked by the time that they are opened."""

    def timed(title: str, job: Callable[[], object]) -> None:
        started = time.perf_counter()
        job()
        print(f"  {title}: {time.perf_counter() - started:.2f} s")

    with serving(device) as server:
        visitor = Visitor(server.url)
        files = {f"{number}/{photo.name}": photo for number, photo in zip(range(count), itertools.cycle(photos))}
        print(f"A worklist of {count} photos")
        timed("Reading them", lambda: visitor.add(files))
        timed("The table, sorted", lambda: visitor.do("sort", tab="worklist"))
        timed("Opening a row", lambda: visitor.do("open", {"row_value": [count // 2]}))
        timed("Next", lambda: visitor.do("next"))
        timed("A correction", lambda: visitor.pick("add lesion", (450, 450)))
        timed("The saved table", lambda: visitor.save("table"))
        reported = list(range(1, min(count, REPORT_PHOTOS) + 1))
        timed(f"A report of {len(reported)}", lambda: visitor.save("reports_html", chosen=reported))
        print(f"  Dropped for want of memory: {len(visitor.call('lacking'))}; peak {server.peak_mb:.0f} MB")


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
    worklist(full_size, args.device)
    batches(full_size, args.device)
