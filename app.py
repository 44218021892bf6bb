"""The web page, locally and as a Hugging Face Space. It takes the options of `medvqa serve`."""

import sys

from medvqa.cli.commands import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
