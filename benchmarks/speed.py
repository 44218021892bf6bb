"""The product beside the paper's architecture, on the same files: `python -m benchmarks.speed --data DIR`."""

import argparse
import itertools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from playwright.sync_api import sync_playwright
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

import medvqa
from benchmarks.baseline import Baseline
from benchmarks.classroom import QUESTIONS
from benchmarks.running import Visitor, run_medvqa, serving
from medvqa.answers.reading import GRADE_QUESTION
from medvqa.files.photo import open_photo
from medvqa.inference.device import answering_dtype
from medvqa.inference.model import Model
from medvqa.inference.startup import keep_freed_memory
from medvqa.overlay import draw_overlay
from train.data.items import read_items
from train.evaluation.evaluate import markdown_table

PHOTOS = 9
BASELINE_SAMPLE = 25  # the baseline answers every 25th question of the table, and its time is scaled up
WIDTHS = {"1 MP": 1230, "12 MP": 4288, "50 MP": 8660}
Row = tuple[str, ...]
TIME_NEXT_CLICK = """(changing) => void (window.timed = new Promise((resolve) => {
  addEventListener("pointerup", ({ timeStamp }) => {
    new MutationObserver((_, observer) => {
      observer.disconnect();
      requestAnimationFrame(() => resolve((performance.now() - timeStamp) / 1000));
    }).observe(document.querySelector(changing), { childList: true, characterData: true, subtree: true });
  }, { once: true, capture: true });
}))"""


def median_seconds(job: Callable[[Any], object], inputs: Iterable[Any] = range(5)) -> float:
    times = []
    for one in inputs:
        started = time.perf_counter()
        job(one)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def compared(name: str, seconds: float, baseline: float | None = None) -> Row:
    return (
        name,
        f"{seconds:.3f} s",
        f"{baseline:.3f} s" if baseline else "",
        f"{baseline / seconds:.1f}×" if baseline else "",
    )


def in_python(model: Model, baseline: Baseline, photos: list[Path]) -> Iterator[Row]:
    def five_questions(photo: Path) -> None:
        reading = model.read(photo)
        for question in QUESTIONS[1:6]:
            reading.ask(f"{question} ({photo.stem})")  # words that the model hasn't seen, and so hasn't cached

    baseline.answer(photos[0])
    reading = model.read(photos[0])
    plain = median_seconds(baseline.answer, photos)
    yield compared(
        "First answer", median_seconds(lambda p: model.read(p).ask(f"DME grade of {p.stem}?"), photos), plain
    )
    five = median_seconds(lambda photo: [baseline.answer(photo) for _ in range(5)], photos[:3])
    yield compared("Five questions on one photo", median_seconds(five_questions, photos), five)
    follow_up = median_seconds(
        lambda n: reading.ask(f"Any exudates in region {n}?", f"circle:{1500 + 30 * n},1400,400"), range(21)
    )
    yield compared("A follow-up in new words, with a new region", follow_up, plain)


def on_the_command_line(baseline: Baseline, table: Path, photo: Path, device: str, scratch: Path) -> Iterator[Row]:
    items = read_items(table, "test")
    sample = items[::BASELINE_SAMPLE]
    plain = median_seconds(lambda _: [baseline.answer(item.image) for item in sample], [0]) * len(items) / len(sample)
    batch = run_medvqa("batch", table, "--out", scratch / "answers.csv", "--device", device)
    yield compared(f"`medvqa batch` on `{table.name}`, start-up included", batch.seconds, plain)
    yield compared("`medvqa --help`", median_seconds(lambda _: run_medvqa("--help")))
    cold = run_medvqa("ask", photo, GRADE_QUESTION, "--device", device)
    yield compared("Cold `medvqa ask`", cold.seconds)
    yield "Its peak memory", f"{cold.peak_mb / 1000:.2f} GB", "", ""


def in_the_browser(device: str, photos: list[Path]) -> Iterator[Row]:
    chromium = os.environ.get("MEDVQA_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        yield "In the browser", "not measured: no Chromium", "", ""
        return
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1366, "height": 768})
        started = time.perf_counter()
        with serving(device) as server:
            yield compared("`python app.py` to its first reply", server.seconds)
            page.goto(server.url)
            page.wait_for_function("sessionStorage.length && document.querySelector('#ask_viewer .viewer')?.viewer")
            yield compared("`python app.py` to a page that takes photos", time.perf_counter() - started)
            page.wait_for_function("!document.querySelector('#about').textContent.startsWith('Loading')")
            yield compared("`python app.py` to a loaded model", time.perf_counter() - started)

            def upload(photo: Path) -> None:
                page.set_input_files("#photo_files", photo)
                shown = "ask_name.textContent.includes(name) && ask_grade.querySelector('.grade')"
                page.wait_for_function(f"name => {shown}", arg=photo.name)

            def click_to_change(selector: str, changing: str, offset: int = 0) -> float:
                """From the release of the mouse to the frame after the change, timed inside the page."""
                page.evaluate(TIME_NEXT_CLICK, changing)
                page.click(selector, position={"x": 20 + offset, "y": 15 + offset})
                return page.evaluate("window.timed")

            def question(number: int) -> float:
                page.fill("#question input", f"Any exudates in region {number}?")
                return click_to_change("#question button", "#ask_history")

            yield compared("In the browser: upload to grade and overlay", median_seconds(upload, photos))
            clicks: dict[str, Callable[[int], float]] = {
                "a click places a circle": lambda n: click_to_change("#ask_viewer .photo", ".overlay", 200 + 20 * n),
                "a click on Ask shows the answer": question,
                "a click on Previous shows that photo": lambda _: click_to_change("#ask_bar button", "#ask_name"),
            }
            for name, click in clicks.items():
                yield compared(f"In the browser: {name}", statistics.median(map(click, range(len(photos) - 1))))


def by_size(model: Model, url: str, source: Path, width: int, scratch: Path) -> dict[str, float]:
    picture = Image.open(source).resize((width, width * 2848 // 4288))
    picture.save(jpeg := scratch / "photo.jpg", quality=92)
    picture.save(scratch / "photo.tif", compression="tiff_lzw")
    dicom = Dataset()
    dicom.SOPClassUID = SecondaryCaptureImageStorage
    dicom.set_pixel_data(np.asarray(picture), "RGB", 8)
    dicom.save_as(scratch / "photo.dcm", enforce_file_format=True)
    reading, visitor = model.read(jpeg), Visitor(url)
    visitor.open(source)  # waits for the server's model, whose loading would slow the first jobs
    keys: list[str] = []
    numbers = itertools.count()  # the page ignores a question that repeats the last one
    jobs: dict[str, Callable[[], object]] = {
        "Decode JPEG": partial(open_photo, jpeg),
        "Decode TIFF (LZW)": partial(open_photo, scratch / "photo.tif"),
        "Decode DICOM": partial(open_photo, scratch / "photo.dcm"),
        "First answer, Python": lambda: model.read(jpeg).ask(GRADE_QUESTION),
        "`--overlay` picture": lambda: draw_overlay(reading, reading.ask(GRADE_QUESTION)),
        "A description": lambda: reading.ask("Describe this photo"),
        "A mask at the photo's size": lambda: reading.mask("hard exudates"),
        "Measurements": reading.measurements,
        "Page: open the photo": lambda: keys.append(visitor.open(jpeg)),
        "Page: full-resolution zoom": lambda: visitor.send("detail", keys[-1], jpeg),
        "Page: a brush stroke": partial(visitor.pick, "brush", *((300 + n, 400 + n % 9) for n in range(200))),
        "Page: a question about it": lambda: visitor.ask(f"Any exudates in region {next(numbers)}?"),
        "Page: a description": lambda: visitor.ask(f"Describe this photo{'.' * next(numbers)}"),
        "Page: a correction": partial(visitor.pick, "add lesion", (450, 450)),
        "Page: the report": partial(visitor.save, "report"),
    }
    return {name: median_seconds(lambda one: one(), [job] * 3) for name, job in jobs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds idrid/ and benchmark/")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    photos = sorted(args.data.glob("idrid/A*/1*/b*/*.jpg"))[:PHOTOS]
    keep_freed_memory()
    model = medvqa.load(device=args.device)
    baseline = Baseline().to(model.device).eval()
    print(
        model.device, answering_dtype(model.device), f"{torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        rows = list(in_python(model, baseline, photos))
        rows += on_the_command_line(
            baseline, args.data / "benchmark/idrid-test.csv", photos[0], args.device, Path(folder)
        )
        rows += in_the_browser(args.device, photos)
        with serving(args.device) as server:
            sizes = [by_size(model, server.url, photos[0], width, Path(folder)) for width in WIDTHS.values()]
    print(markdown_table(("12 MP JPEG", "medvqa", "Baseline", "Faster by"), rows))
    print(
        markdown_table(
            ("Milliseconds", *WIDTHS), [(name, *(f"{1000 * size[name]:.0f}" for size in sizes)) for name in sizes[0]]
        )
    )


if __name__ == "__main__":
    main()
