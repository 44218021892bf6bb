"""The web page. `python app.py` and `gradio app.py` take the options of `medvqa serve`, and `demo` can be mounted."""

import sys

from medvqa.cli.commands import parse_arguments
from medvqa.cli.serve import build_demo, exiting_on_error, serve

with exiting_on_error():
    demo = build_demo(parse_arguments(["serve", *(sys.argv[1:] if __name__ == "__main__" else [])]))
    if __name__ == "__main__":
        serve(demo)
