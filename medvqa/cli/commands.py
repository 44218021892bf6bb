"""The `medvqa` command. Each subcommand imports what it needs, so that `--help` and mistakes are quick."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import medvqa
from medvqa.errors import MedVQAError
from medvqa.inference.startup import gc_paused, keep_freed_memory

if TYPE_CHECKING:
    from medvqa.inference.model import Model

EXIT_ROWS_FAILED = 1
EXIT_UNUSABLE_INPUT = 2  # as argparse's
EXIT_INTERRUPTED = 130
OVERLAY_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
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
    ask.add_argument("photo", type=Path, metavar="PHOTO", help="a JPEG, PNG, TIFF, DICOM or other picture file")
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
    batch.add_argument("--measure", action="store_true", help="add each photo's counts, areas and distances")
    batch.add_argument("--masks", type=Path, metavar="DIR", help="write each photo's lesion masks into this folder")
    batch.add_argument("--overlays", type=Path, metavar="DIR", help="draw each row's evidence into this folder")
    existing_output = batch.add_mutually_exclusive_group()
    existing_output.add_argument("--resume", action="store_true", help="keep the rows that ANSWERS.csv has finished")

    report = commands.add_parser("report", help="write the page's printable report of one photo or several")
    report.set_defaults(run=_report)
    report.add_argument("photos", type=Path, nargs="+", metavar="PHOTO", help="in the order of the report")
    report.add_argument("--out", type=Path, required=True, metavar="REPORT.html", help="where to write it; or .json")
    report.add_argument("--names", action="store_true", help="label the photos with their files' names")

    for options in (ask, existing_output, report):
        options.add_argument("--overwrite", action="store_true", help="replace output files that exist")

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
    space.add_argument(
        "--hardware", choices=("zerogpu", "cpu"), default="zerogpu", help="of a new Space; cpu needs a paid plan"
    )

    for command in (serve, space):
        command.add_argument("--cases", type=Path, metavar="DIR", help="teaching cases: graded photos, or IDRiD")
    for command in (ask, batch, report, serve, space):
        command.add_argument("--model", type=Path, metavar="DIR", help="a checkpoint (default: the shipped model)")
    for command in (ask, batch, report, serve):
        command.add_argument("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 65535")
    return int(text)


def _load(args: argparse.Namespace) -> "Model":
    keep_freed_memory()
    with gc_paused():
        model = medvqa.load(args.model, args.device)
    print(model.device_summary, file=sys.stderr)
    return model


def _ask(args: argparse.Namespace) -> int:
    from medvqa.answers.confidence import percent
    from medvqa.answers.reading import checked_question
    from medvqa.cli.outputs import check_output
    from medvqa.files.photo import open_photo
    from medvqa.files.writing import replacing
    from medvqa.region import as_region

    if args.overlay:
        inputs = [args.photo, *([Path(args.region)] if args.region else [])]
        check_output(args.overlay, "--overlay", list(OVERLAY_FORMATS), inputs, overwrite=args.overwrite)
    # Before the model, which takes seconds to load.
    question, region, photo = checked_question(args.question), as_region(args.region), open_photo(args.photo)
    reading = _load(args).read(photo)
    answer = reading.ask(question, region)
    if args.overlay:
        from medvqa.overlay import draw_overlay

        with replacing(args.overlay, overwrite=args.overwrite, noun="--overlay") as draft:
            draw_overlay(reading, answer).convert("RGB").save(draft, OVERLAY_FORMATS[args.overlay.suffix.lower()])
    if args.json:
        print(json.dumps(answer.to_dict(), indent=2))
    else:
        encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows lacks such signs as ⅓
        print(answer.text.encode(encoding, "backslashreplace").decode(encoding))
        if answer.confidence is not None:
            print(f"Confidence: {percent(answer.confidence)}")
    return 0


def _batch(args: argparse.Namespace) -> int:
    from medvqa.cli.batch import Options, run_batch

    options = Options(args.out, args.resume, args.overwrite, args.measure, args.masks, args.overlays)
    summary = run_batch(args.source, options, lambda: _load(args))
    print(summary, file=sys.stderr)
    if summary.statuses["error"]:
        print("The text column gives the cause in each row whose status is error.", file=sys.stderr)
        return EXIT_ROWS_FAILED
    return 0


def _report(args: argparse.Namespace) -> int:
    from medvqa.cli.report import write_report

    failures = write_report(args.photos, args.out, lambda: _load(args), names=args.names, overwrite=args.overwrite)
    print(*failures, f"{len(args.photos) - len(failures)} reported, {len(failures)} failed.", sep="\n", file=sys.stderr)
    return EXIT_ROWS_FAILED if failures else 0


def _serve(args: argparse.Namespace) -> int:
    from medvqa.cli.serve import build_demo, serve

    serve(build_demo(args))
    return 0


def _space(args: argparse.Namespace) -> int:
    from medvqa.cli.space import write_space

    write_space(args.folder, model_path=args.model, cases=args.cases, push=args.push, hardware=args.hardware)
    print(f"Wrote the Space to {args.folder}")
    if args.push:
        print(f"Pushed it to https://huggingface.co/spaces/{args.push}")
    return 0
