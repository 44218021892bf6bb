"""Training throughput beside a plain fp32 loop that decodes every example: `python -m benchmarks.training --help`."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn

from benchmarks.baseline import Baseline, plain_pixels
from medvqa.files.idrid import read_idrid
from medvqa.files.photo import open_photo
from medvqa.networks.lesions import LesionNetwork
from medvqa.retina.contrast import contrast_of
from medvqa.retina.view import view_of
from train.engine.defaults import ELECTRA
from train.engine.device import train_on
from train.engine.loop import Schedule, Task, fit
from train.engine.storage import read_json
from train.grounded.vision.corpus import load_corpus
from train.grounded.vision.lesions import LesionTask, Mix
from train.grounded.vision.stages import SWIN_DEPTHS
from train.papers.paper import PaperRecipe
from train.papers.vt_transformer import AnswerabilityRecipe

STEPS = 2  # after one to warm up


def our_seconds(task: Task) -> float:
    task.validate = lambda: 0.0  # type: ignore[method-assign]
    with tempfile.TemporaryDirectory() as folder:
        fit(task, Schedule(STEPS + 1, (1 / (STEPS + 1), 1), 1e-5, keep=1), Path(folder))
        first, last = read_json(Path(folder, "history.json"))
    return (last["seconds"] - first["seconds"]) / STEPS


def plain_seconds(network: nn.Module, loss: Callable[[], Tensor]) -> float:
    optimizer = torch.optim.AdamW(network.train().parameters(), 1e-5)
    times = []
    for _ in range(STEPS + 1):
        started = time.perf_counter()
        optimizer.zero_grad()
        (value := loss()).backward()
        optimizer.step()
        value.item()
        times.append(time.perf_counter() - started)
    return float(np.mean(times[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--idrid", type=Path, required=True)
    parser.add_argument("--dme-vqa", type=Path, required=True, help="from `python -m train build-dme-vqa`")
    parser.add_argument("--vizwiz", type=Path, required=True, help="from `python -m train build-answerability`")
    parser.add_argument("--text-encoder", default=ELECTRA)
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()
    train_on("auto")
    device, size = PartialState().device, args.batch_size

    def report(name: str, examples: int, plain: float, ours: float) -> None:
        print(f"| {name} | {examples / ours:.2f} | {examples / plain:.2f} | {plain / ours:.1f}× |", flush=True)

    print("| Examples a second | medvqa | Plain loop | Faster by |\n| --- | --- | --- | --- |")
    paper = PaperRecipe(data=args.dme_vqa, text_encoder=args.text_encoder, batch_size=size, validation_size=1).task()
    paths, baseline = [paper.training[index].image for index in paper.examples_of(0)], Baseline().to(device)
    report("`paper`", size, plain_seconds(baseline, lambda: baseline(paths).mean()), our_seconds(paper))

    vt = AnswerabilityRecipe(data=args.vizwiz, batch_size=size, validation_size=1).task()
    pairs, whole = [vt.training.pairs[index] for index in vt.examples_of(0)], vt.training.network

    def vt_loss() -> Tensor:
        pictures = (plain_pixels([pair.image for pair in pairs]) * 255).permute(0, 2, 3, 1)
        tokens = whole.tokenize([pair.question for pair in pairs])
        return whole(pictures.to(device), tokens.to(device), torch.arange(size)).mean()

    report("`answerability`", size, plain_seconds(whole, vt_loss), our_seconds(vt))

    network = LesionNetwork(SWIN_DEPTHS["lesion_depths"]).to(device)
    cache = tempfile.TemporaryDirectory()
    lesions = LesionTask(network, load_corpus(args.idrid, None, None, Path(cache.name)), None, Mix())
    batch = {name: part.to(device) for name, part in lesions.batch(0, np.random.default_rng(0)).items()}
    photos = [photo.path for photo in read_idrid(args.idrid) if photo.split == "train"][::20][: len(batch["contrast"])]

    def lesion_loss() -> Tensor:
        for photo in photos:
            contrast_of(view_of(open_photo(photo)))
        lesions.batch(0, np.random.default_rng(0))
        return lesions.loss(network, batch)

    report("`grounded`, lesion crops", len(photos), plain_seconds(network, lesion_loss), our_seconds(lesions))


if __name__ == "__main__":
    main()
