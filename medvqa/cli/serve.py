"""`medvqa serve`, in two steps, so that `app.py` can offer the page as `demo` between them."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING

from medvqa.cli.commands import EXIT_INTERRUPTED, EXIT_UNUSABLE_INPUT
from medvqa.errors import MedVQAError
from medvqa.inference.startup import gc_paused, keep_freed_memory
from medvqa.ui.settings import Settings

if TYPE_CHECKING:
    from medvqa.ui.demo import Demo

LOADING_SWITCH_SECONDS = 0.0002  # or each step of each request would wait 5 ms for the thread that imports torch


def build_demo(args: argparse.Namespace) -> Demo:
    """The page for the options of `medvqa serve`. It loads no model."""
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    with gc_paused():
        from medvqa.ui.demo import Demo

        return Demo(Settings(**{name: value for name, value in given.items() if value}))


def serve(demo: Demo) -> None:
    """Serve until interrupted. The page comes first, and the model loads behind it."""
    from medvqa.teaching.cases import EXAMPLES

    keep_freed_memory()
    os.environ.setdefault("MPLBACKEND", "agg")  # or Gradio's first event imports pyplot to choose one, if it is there
    _, url, _ = demo.launch(quiet=True, prevent_thread_lock=True)
    if url is None:  # `gradio app.py` is running the file again, and swaps the new page in by itself
        return
    print(f"medvqa is at {url} (Ctrl+C stops it)", flush=True)
    usual_switch = sys.getswitchinterval()
    sys.setswitchinterval(LOADING_SWITCH_SECONDS)
    with gc_paused():
        model = demo.shared.models.main
    sys.setswitchinterval(usual_switch)
    print(model.device_summary, flush=True)
    if not any(visit.worklist.rows for visit in demo.shared.visits.all()):
        model.read(EXAMPLES[0].source)  # the first reading is the slowest, so no visitor gets it
    demo.block_thread()


@contextmanager
def exiting_on_error() -> Iterator[None]:
    """End a script as `medvqa` ends: with a sentence, and no traceback."""
    try:
        yield
    except MedVQAError as error:
        print(f"medvqa: {error}", file=sys.stderr)
        sys.exit(EXIT_UNUSABLE_INPUT)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
