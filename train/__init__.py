"""Training, soup fusion and evaluation: `python -m train --help`."""
