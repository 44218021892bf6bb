"""The device and precision that training uses."""

import logging
import os

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from medvqa.errors import MedVQAError
from medvqa.inference.device import device_and_note, device_name, has_bf16

log = logging.getLogger(__name__)


def train_on(name: str) -> None:
    """Make the named device Accelerate's, for the rest of the process. It must come before any other use of it.

    Under a launcher of several processes, each takes a GPU of its own.
    """
    device, note = device_and_note("cpu" if name == "auto" and parse_flag_from_env("ACCELERATE_USE_CPU") else name)
    if "LOCAL_RANK" in os.environ:
        if name not in ("auto", "cpu", "cuda"):
            raise MedVQAError(f"Several processes can't share the device {name!r}, so use cuda or cpu.")
        os.environ.pop("ACCELERATE_TORCH_DEVICE", None)
    else:
        os.environ["ACCELERATE_TORCH_DEVICE"] = str(device)
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)  # autocast and the loss scaler use the current one
    device = PartialState(cpu=device.type == "cpu").device
    log.info("%s", f"Training on {device_name(device)} in {training_precision(device)}. {note}".strip())


def training_precision(device: torch.device) -> str:
    """`bf16` where the hardware has it, `fp16` on older CUDA GPUs, else `fp32`."""
    return "bf16" if has_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
