"""`python -m train`. Each command imports what it needs, so that `--help` is quick."""

import argparse
import logging
import shlex
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from medvqa.errors import MedVQAError
from medvqa.inference.startup import keep_freed_memory
from train.engine.defaults import BERT, ELECTRA, SWIN, VIT

Action = Callable[[argparse.Namespace], None]


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = _parser().parse_args(argv)
    args.command_line = f"python -m train {shlex.join(argv)}"
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("train").setLevel(logging.INFO)
    keep_freed_memory()
    try:
        if args.trains:
            from train.engine.device import train_on

            train_on(args.device)
        args.action(args)
    except MedVQAError as error:
        print(f"train: {error}", file=sys.stderr)
        return 2
    except OSError as error:  # a full disk, a read-only folder
        print(f"train: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("train: Interrupted; the same command resumes a run from its last validation.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m train", description="Train, fuse and evaluate medvqa's models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Action, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action, trains=False)
        return added

    grounded = command("grounded", _grounded, "make the shipped model from an IDRiD folder")
    grounded.add_argument("--idrid", type=Path, required=True, help="an IDRiD download, with parts A, B and C")
    grounded.add_argument("--no-exudates", type=Path, help="eyes without exudates, in a subfolder for each camera")
    grounded.add_argument("--clinics", type=Path, help="everyday photos, with their diagnoses in labels.csv")
    grounded.add_argument("--not-fundus", type=Path, help="pictures of anything else")
    grounded.add_argument("--out", type=Path, help="the checkpoint's folder (default: RUN/model)")
    grounded.add_argument("--start", type=Path, metavar="CHECKPOINT", help="train this checkpoint further")
    grounded.add_argument("--scale", type=_positive(float), help="multiplies each stage's steps")
    grounded.add_argument("--only", metavar="STAGE", help="train one stage, and those that it starts from, and stop")

    paper = command("paper", _paper, "train the paper's model: writes RUN/best and RUN/soup")
    sweep = command("sweep", _sweep, "search the paper's learning rates and batch sizes")
    sweep.add_argument("--learning-rates", type=_positive(float), nargs="+", help="default: the paper's seven")
    sweep.add_argument("--batch-sizes", type=_positive(int), nargs="+", help="default: 16 32 64 128")

    vt = command("answerability", _answerability, "train VT-Transformer: writes RUN/best and RUN/soup")
    vt.add_argument("--fusion", choices=("product", "concatenation"), help="default: product")
    vt.add_argument("--from-scratch", action="store_true", help="don't load the image encoder's weights")
    vt.add_argument("--frozen", action="store_true", help="train only the head")

    for one, layout, encoder, rate in (
        (paper, "DME VQA", SWIN, 1e-4),
        (sweep, "DME VQA", SWIN, None),
        (vt, "VizWiz", VIT, 2e-5),
    ):
        one.add_argument("--data", type=Path, required=True, help=f"a folder in the {layout} layout")
        one.add_argument("--image-encoder", help=f"a name on the Hub, or a folder (default: {encoder})")
        if rate:
            one.add_argument("--learning-rate", type=_positive(float), help=f"default: {rate}")
        one.add_argument("--batch-size", type=_positive(int), help="across all processes (default: 32)")
        one.add_argument(
            "--accumulate", type=_positive(int), help="cut each batch into this many pieces, to save memory"
        )
        one.add_argument("--epochs", type=_positive(int), help="default: 10")
        one.add_argument("--epoch-size", type=_positive(int), help="questions in an epoch (default: all)")
        one.add_argument("--validation-size", type=_positive(int), help="questions to validate on (default: all)")
    for one, encoder in ((grounded, ELECTRA), (paper, ELECTRA), (sweep, ELECTRA), (vt, BERT)):
        one.add_argument("--run", type=Path, required=True, help="the run's folder; an unfinished run resumes")
        one.add_argument("--text-encoder", help=f"a name on the Hub, or a folder (default: {encoder})")
        one.add_argument(
            "--minutes", type=_positive(float), help="a budget for the training steps; the schedule shrinks to fit"
        )
        one.add_argument("--seed", type=int, help="default: 42")

    soup = command("soup", _soup, "fuse one run's best checkpoints, or the best of each of several runs")
    soup.add_argument("runs", type=Path, nargs="+", metavar="RUN")
    soup.add_argument("--method", choices=("greedy", "uniform", "learned"), default="greedy")

    lesson = command("lesson", _lesson, "make a small soup from simulated photos, offline, and plot it")
    lesson.add_argument("--run", type=Path, default=Path("runs/lesson"), help="its folder (default: runs/lesson)")
    lesson.add_argument("--steps", type=_positive(int), default=40, help="for each ingredient (default: 40)")
    lesson.add_argument("--seed", type=_positive(int), default=42, help="default: 42")

    evaluate = command("evaluate", _evaluate, "measure a checkpoint, or compare two: figures, predictions, mistakes")
    evaluate.add_argument(
        "--data", type=Path, required=True, help="a cases folder, a benchmark table, or a DME VQA or VizWiz folder"
    )
    evaluate.add_argument(
        "--split", choices=("train", "val", "test"), default="test", help="of DME VQA or VizWiz (default: test)"
    )
    evaluate.add_argument(
        "--model", type=Path, nargs="+", action="extend", help="a checkpoint, or two (default: the shipped model)"
    )
    evaluate.add_argument("--compare", type=Path, metavar="MODEL", help="a second checkpoint, to set beside the first")
    evaluate.add_argument("--out", type=Path, default=Path("results"), help="the folder to write (default: results)")

    adapt = command("adapt", _adapt, "adapt a model to a cases folder, and compare before and after: writes RUN/model")
    adapt.add_argument("--data", type=Path, required=True, help="photos, with a table of grades or exudates")
    adapt.add_argument("--run", type=Path, required=True, help="the run's folder; an unfinished run resumes")
    adapt.add_argument("--model", type=Path, help="the checkpoint to start from (default: the shipped model)")
    adapt.add_argument("--method", choices=("fine-tune", "recalibrate"), help="default: fine-tune")
    adapt.add_argument("--steps", type=_positive(int), help="for each of three ingredients (default: 100)")
    adapt.add_argument("--minutes", type=_positive(float), help="a budget for the training steps")
    adapt.add_argument("--seed", type=int, help="of the split and the batches (default: 42)")

    audit = command("audit", _audit, "measure every figure of a grounded model's card")
    audit.add_argument(
        "--data", type=Path, required=True, help="holds benchmark/, idrid/, hei-med/, clinics/ and not-fundus/"
    )
    audit.add_argument("--others", type=Path, help="a folder of further pictures that are not fundus photographs")
    audit.add_argument("--record", action="store_true", help="also write the figures into the checkpoint, for the page")
    audit.add_argument("--model", type=Path, help="a checkpoint (default: the shipped model)")

    score = command(
        "score", _score, "ask an answerability checkpoint whether a question can be answered from a picture"
    )
    score.add_argument("model", type=Path)
    score.add_argument("picture", type=Path)
    score.add_argument("question")

    for one in (lesson, grounded, paper, sweep, vt, adapt, soup):
        one.set_defaults(trains=True)
    for one in (lesson, grounded, paper, sweep, vt, adapt, soup, evaluate, audit, score):
        one.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")

    benchmark = command("build-benchmark", _build_benchmark, "build the benchmark tables from IDRiD")
    dme_vqa = command("build-dme-vqa", _build_dme_vqa, "build a data set in the DME VQA layout from IDRiD")
    fundus = command("build-answerability", _build_answerability, "build fundus answerability data in VizWiz's layout")
    fundus.add_argument("--photos", type=_positive(int), default=150, help="training photos to use (default: 150)")
    for one in (benchmark, dme_vqa, fundus):
        one.add_argument("--idrid", type=Path, required=True, help="an IDRiD download, with parts A, B and C")
    for one in (soup, audit, benchmark, dme_vqa, fundus):
        one.add_argument("--out", type=Path, required=True, help="the folder to write")
    return parser


def _positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"{text} isn't above 0")
        return kind(text)

    return number


def _recipe(kind: Any, args: argparse.Namespace) -> Any:
    given = {field.name: getattr(args, field.name, None) for field in fields(kind)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def _grounded(args: argparse.Namespace) -> None:
    from train.grounded.recipe import GroundedRecipe

    recipe = _recipe(GroundedRecipe, args)
    if args.only:
        recipe.train_stage(args.only, args.run)
    else:
        recipe.train(args.run, args.out or args.run / "model", args.command_line)


def _paper(args: argparse.Namespace) -> None:
    from train.papers.paper import PaperRecipe

    _recipe(PaperRecipe, args).train(args.run, args.command_line)


def _sweep(args: argparse.Namespace) -> None:
    from train.papers.paper import PaperRecipe
    from train.papers.sweep import BATCH_SIZES, LEARNING_RATES, sweep

    rates, sizes = tuple(args.learning_rates or LEARNING_RATES), tuple(args.batch_sizes or BATCH_SIZES)
    print(sweep(_recipe(PaperRecipe, args), args.run, args.command_line, rates, sizes))


def _answerability(args: argparse.Namespace) -> None:
    from train.papers.vt_transformer import AnswerabilityRecipe

    _recipe(AnswerabilityRecipe, args).train(args.run, args.command_line)


def _soup(args: argparse.Namespace) -> None:
    from train.soup.fuse import fuse

    fuse(args.runs, args.method, args.out, args.command_line)


def _lesson(args: argparse.Namespace) -> None:
    from train.lesson.soup import make_soup

    print(make_soup(args.run, args.command_line, args.steps, args.seed))


def _evaluate(args: argparse.Namespace) -> None:
    from medvqa.inference.checkpoint import SHIPPED
    from train.evaluation.report import evaluate_checkpoints

    models = [*(args.model or [SHIPPED]), *([args.compare] if args.compare else [])]
    print(evaluate_checkpoints(models, args.device, args.data, args.split, args.out))


def _adapt(args: argparse.Namespace) -> None:
    from train.adapt.recipe import AdaptRecipe

    print(_recipe(AdaptRecipe, args).adapt(args.run, args.command_line))


def _audit(args: argparse.Namespace) -> None:
    from train.grounded.audit.card import audit

    print(audit(args.model, args.device, args.data, args.others, args.out, args.record))


def _score(args: argparse.Namespace) -> None:
    from medvqa.inference.checkpoint import load_checkpoint
    from medvqa.inference.device import choose_device
    from train.data.vizwiz import Pair
    from train.papers.vt_transformer import Encoded, VtTransformer

    checkpoint = load_checkpoint(args.model)
    if checkpoint.description.get("recipe") != "answerability":
        raise MedVQAError("This checkpoint answers questions, so use `medvqa ask --model`.")
    pair = Pair(args.picture, args.question, None)
    network = VtTransformer.from_checkpoint(checkpoint).to(choose_device(args.device))
    print(f"{Encoded(network, [pair], frozen=True).scores()[0]:.4f}")


def _build_benchmark(args: argparse.Namespace) -> None:
    from train.data.building import build_benchmark

    print("Questions:", build_benchmark(args.idrid, args.out))


def _build_dme_vqa(args: argparse.Namespace) -> None:
    from train.data.building import build_dme_vqa

    print("Questions:", build_dme_vqa(args.idrid, args.out))


def _build_answerability(args: argparse.Namespace) -> None:
    from train.data.fundus_vizwiz import build_fundus_answerability

    print("Questions:", build_fundus_answerability(args.idrid, args.out, args.photos))
