"""Keeping a GPU fed from all of the machine's cores."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import torch
from accelerate import PartialState
from torch.utils.data import DataLoader

MAX_WORKERS = 16  # each holds two batches in shared memory


def spare_cores() -> int:
    """The cores that this process can give to preparing data. None are spare when the CPU itself trains."""
    state = PartialState()
    if state.device.type != "cuda" or sys.platform != "linux":  # elsewhere, forking is unsafe or impossible
        return 0
    return min(MAX_WORKERS, max(0, len(os.sched_getaffinity(0)) // state.num_processes - 1))


def in_threads[Item, Result](job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`job` for each item, on the spare cores. It should spend its time in OpenCV, NumPy or PyTorch."""
    with ThreadPoolExecutor(1 + spare_cores()) as threads:
        return list(threads.map(job, items))


def made_ahead[Result](make: Callable[[int], Result], indices: Sequence[int]) -> Iterator[Result]:
    """`make` for each index in order, run ahead in forked processes if there are spare cores. It can't use a GPU."""
    if not (workers := spare_cores()):
        return map(make, indices)
    cv2.setNumThreads(1)  # its thread pool doesn't survive a fork
    loader: DataLoader[int] = DataLoader(
        indices,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=make,  # type: ignore[arg-type]
        num_workers=workers,
        pin_memory=torch.cuda.is_available(),
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    return iter(loader)
