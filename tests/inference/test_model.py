"""A model as a guest in someone else's program."""

import itertools
import subprocess
import sys

import pytest

from medvqa.errors import MedVQAError
from medvqa.teaching.cases import EXAMPLES

HOST = """
import ctypes, gc, logging, os, random, sys
import cv2, numpy, PIL.Image, PIL.ImageFile, torch

def settings():
    return {
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "torch": (torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_float32_matmul_precision()),
        "seeds": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist(), random.getstate()),
        "collector": (gc.isenabled(), gc.get_freeze_count(), gc.get_threshold()),
        "pillow": (PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }

changed = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and args[1] == "mallopt" and changed.append("malloc"))
before = settings()
import medvqa
medvqa.load(device="cpu").read(sys.argv[1]).ask("DME grade?")
print(changed + [name for name, value in settings().items() if value != before[name]])
from medvqa.inference.startup import keep_freed_memory
keep_freed_memory()
print(changed)
"""


def test_loading_and_asking_change_no_setting_of_the_process():
    done = subprocess.run([sys.executable, "-c", HOST, EXAMPLES[0].path], capture_output=True, text=True, check=True)
    after_asking, after_opting_in = done.stdout.splitlines()
    assert after_asking == "[]"
    assert "malloc" in after_opting_in or sys.platform != "linux"


def test_read_each_takes_any_iterable_and_only_a_little_of_it(model):
    photo = EXAMPLES[0].path
    [reading] = model.read_each(photo.parent.glob(photo.name))
    assert reading.photo_size == model.read(photo).photo_size
    taken = itertools.count()
    readings = model.read_each(b"no photo" for _ in taken)
    assert isinstance(next(readings), MedVQAError)
    assert next(taken) <= 4


def test_read_each_refuses_one_path(model):
    with pytest.raises(MedVQAError, match="read takes one"):
        list(model.read_each("photos"))
