"""Settings for a process that is medvqa's own: the command, the page or training. `medvqa.load` makes none."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
MIB = 1 << 20


@contextmanager
def gc_paused() -> Iterator[None]:
    """Importing torch and its kin makes millions of objects, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_silence_teardown)


def _silence_teardown() -> None:
    """Triton, which torch imports, would list its frozen objects as leaks. Collecting them instead slows the exit."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. Handing it back and faulting it in again costs a quarter of a reading's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_MMAP_THRESHOLD, 32 * MIB), (M_TRIM_THRESHOLD, 512 * MIB), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
