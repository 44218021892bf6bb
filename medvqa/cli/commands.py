"""The `medvqa` command. Each subcommand imports what it needs, so that `--help` and mistakes are quick."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import medvqa
from medvqa.errors import MedVQAError
from medvqa.inference.startup import gc_paused

if TYPE_CHECKING:
    from medvqa.inference.model import Model

EXIT_ROWS_FAILED = 1
EXIT_UNUSABLE_INPUT = 2  # as argparse's
EXIT_INTERRUPTED = 130
OVERLAY_SUFFIXES = (".png", ".jpg", ".jpeg")


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    try:
        return args.run(args)
    except MedVQAError as error:
        print(f"medvqa: {error}", file=sys.stderr)
    except OSError as error:  # a full disk, a read-only folder, a port in use
        print(f"medvqa: {error.strerror or error}.", file=sys.stderr)
    except KeyboardInterrupt:
        advice = "; the same command with --resume keeps the finished rows" if args.run is _batch else ""
        print(f"medvqa: Interrupted{advice}.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return EXIT_UNUSABLE_INPUT


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    return _parser().parse_args(argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="medvqa", description=medvqa.__doc__)
    parser.add_argument("--version", action="version", version=f"medvqa {medvqa.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    ask = commands.add_parser("ask", help="ask one question about one photo")
    ask.set_defaults(run=_ask)
    ask.add_argument("photo", type=Path, metavar="PHOTO", help="a JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM file")
    ask.add_argument("question", metavar="QUESTION", help='in quotes, as in "Any hard exudates near the fovea?"')
    ask.add_argument(
        "--region",
        metavar="R",
        help="whole, fovea, macula, disc, a quadrant's name, circle:x,y,r in the photo's pixels, or a mask file",
    )
    ask.add_argument("--json", action="store_true", help="print the whole answer as JSON")
    ask.add_argument("--overlay", type=Path, metavar="OUT.png", help="draw the evidence into this file")

    batch = commands.add_parser("batch", help="answer a table of questions, or grade a folder of photos")
    batch.set_defaults(run=_batch)
    batch.add_argument(
        "source",
        type=Path,
        metavar="QUESTIONS.csv|FOLDER",
        help="a CSV or .xlsx file with the columns image, question and, optionally, region; or a folder",
    )
    batch.add_argument("--out", type=Path, required=True, metavar="ANSWERS.csv", help="where to write the answers")
    batch.add_argument("--resume", action="store_true", help="keep the rows that ANSWERS.csv has finished")

    serve = commands.add_parser("serve", help="serve the web page")
    serve.set_defaults(run=_serve)
    serve.add_argument("--host", help="the address to listen on (default: this machine only)")
    serve.add_argument("--port", type=_port, help="the port to listen on (default: the first free one from 7860)")
    serve.add_argument("--password", metavar="P", help="ask visitors for this password (default: $MEDVQA_PASSWORD)")
    serve.add_argument("--quiz", metavar="1-5,9", help="the quiz's cases, in order (default: random rounds of ten)")
    serve.add_argument("--hold-back", action="store_true", help="keep quiz cases out of Ask until they are answered")
    serve.add_argument("--compare", type=Path, metavar="CHECKPOINT", help="show this model's answer beside each answer")

    space = commands.add_parser("space", help="write a folder that is a complete Hugging Face Space")
    space.set_defaults(run=_space)
    space.add_argument("folder", type=Path, metavar="DIR", help="where to write it")
    space.add_argument("--push", metavar="USER/NAME", help="then upload it to this Space")

    for command in (serve, space):
        command.add_argument("--cases", type=Path, metavar="DIR", help="teaching cases: graded photos, or IDRiD")
    for command in (ask, batch, serve, space):
        command.add_argument("--model", type=Path, metavar="DIR", help="a checkpoint (default: the shipped model)")
    for command in (ask, batch, serve):
        command.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 65535")
    return int(text)


def _load(args: argparse.Namespace) -> "Model":
    with gc_paused():
        return medvqa.load(args.model, args.device)


def _ask(args: argparse.Namespace) -> int:
    from medvqa.answers.reading import checked_question
    from medvqa.files.photo import open_photo
    from medvqa.region import as_region

    if args.overlay:
        _check_overlay(args.overlay, inputs=[args.photo, *([Path(args.region)] if args.region else [])])
    # Before the model, which takes seconds to load.
    question, region, photo = checked_question(args.question), as_region(args.region), open_photo(args.photo)
    reading = _load(args).read(photo)
    answer = reading.ask(question, region)
    if args.overlay:
        from medvqa.overlay import draw_overlay

        draw_overlay(reading, answer).convert("RGB").save(args.overlay)
    if args.json:
        print(json.dumps(answer.to_dict(), indent=2))
    else:
        print(answer.text)
        if answer.confidence is not None:
            print(f"Confidence: {answer.confidence:.0%}")
    return 0


def _check_overlay(overlay: Path, inputs: Sequence[Path]) -> None:
    if overlay.exists() and any(path.exists() and path.samefile(overlay) for path in inputs):
        raise MedVQAError("The overlay would overwrite one of the inputs, so give --overlay another name.")
    if overlay.suffix.lower() not in OVERLAY_SUFFIXES:
        raise MedVQAError("The name for --overlay must end in .png or .jpg.")
    if not overlay.absolute().parent.is_dir():
        raise MedVQAError("The folder for --overlay doesn't exist.")


def _batch(args: argparse.Namespace) -> int:
    from medvqa.cli.batch import run_batch

    summary = run_batch(args.source, args.out, lambda: _load(args), resume=args.resume)
    print(summary, file=sys.stderr)
    if summary.statuses["error"]:
        print("The text column gives the cause in each row whose status is error.", file=sys.stderr)
        return EXIT_ROWS_FAILED
    return 0


def _serve(args: argparse.Namespace) -> int:
    from medvqa.cli.serve import build_demo, serve

    serve(build_demo(args))
    return 0


def _space(args: argparse.Namespace) -> int:
    from medvqa.cli.space import push_space, write_space

    write_space(args.folder, model_path=args.model, cases=args.cases)
    print(f"Wrote the Space to {args.folder}")
    if args.push:
        push_space(args.folder, args.push)
        print(f"Pushed it to https://huggingface.co/spaces/{args.push}")
    return 0
