"""Choosing the device and the precision."""

import ctypes
import os
import platform

import torch

from medvqa.errors import MedVQAError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA when there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    available = ["cpu"]
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    if name not in available:
        raise MedVQAError(f"The device {name!r} isn't available: this machine has {', '.join(available)}.")
    return torch.device(name)


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. Handing it back and faulting it in again costs a quarter of a reading's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 512 << 20), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def answering_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bf16(device) and os.environ.get("MEDVQA_FP32") != "1" else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=answering_dtype(device) is torch.bfloat16)


def sent_to(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """From pinned memory, a copy to a GPU doesn't wait for the work before it."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
