"""Choosing the device and the precision, and saying which are in use."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from medvqa.errors import MedVQAError

CPU = torch.device("cpu")
INSTALL_GUIDE = "https://pytorch.org/get-started/locally/"
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"
DRIVER_TIMEOUT_SECONDS = 5
# PyTorch's MPS backend has one command buffer, and Metal aborts the process if two threads encode into it.
DEVICE_LOCKS = {"mps": threading.RLock()}


def choose_device(name: str = "auto") -> torch.device:
    """The device for `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is the first CUDA GPU that works, else the CPU."""
    return device_and_note(name)[0]


def device_and_note(name: str) -> tuple[torch.device, str]:
    """`choose_device`'s choice, and a sentence if that leaves this machine's NVIDIA GPU unused, else ""."""
    if name == "cpu":
        return CPU, unused_gpu_note("the CPU was asked for") if _has_nvidia_gpu() else ""
    if name == "mps" and torch.backends.mps.is_available():
        return torch.device(name), ""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    if name == "auto":
        faults = []
        for gpu in map(torch.device, gpus):
            if not (fault := _fault_of(gpu)):
                return gpu, ""
            faults.append(fault)
        return CPU, unused_gpu_note(faults[0]) if faults else _note_without_cuda()
    if not gpus or name not in ("cuda", *gpus):
        names = ["cpu", *(["cuda", *gpus] if gpus else []), *(["mps"] if torch.backends.mps.is_available() else [])]
        note = "" if gpus else _note_without_cuda()
        raise MedVQAError(f"The device {name!r} isn't available: this machine has {', '.join(names)}. {note}".strip())
    if fault := _fault_of(torch.device(name)):
        raise MedVQAError(f"The device {name!r} can't be used: {fault}.")
    return torch.device(name), ""


def device_name(device: torch.device) -> str:
    """As a sentence names it: "the CPU", or "the GPU cuda:0 (NVIDIA T4)"."""
    if device.type == "cuda":
        return f"the GPU {device} ({torch.cuda.get_device_name(device)})"
    return "Apple's GPU (mps)" if device.type == "mps" else "the CPU"


def unused_gpu_note(cause: str) -> str:
    return f"An NVIDIA GPU is present but unused: {cause}."


def first_line(error: Exception) -> str:
    """A GPU error without the paragraphs of debugging advice that follow it."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__


def _fault_of(gpu: torch.device) -> str:
    """Why a GPU that CUDA lists can't compute, or "". Only running a kernel tells."""
    try:
        torch.ones(1, device=gpu).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        if "no kernel image" in str(error):
            return f"this PyTorch has no kernels for it, so install a build that has ({INSTALL_GUIDE})"
        return f"it failed to start ({first_line(error)})"
    return ""


def _note_without_cuda() -> str:
    if not _has_nvidia_gpu():
        return ""
    if torch.version.cuda is None:
        return unused_gpu_note(f"this PyTorch was built without CUDA, so install a CUDA build ({INSTALL_GUIDE})")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return unused_gpu_note("CUDA_VISIBLE_DEVICES hides it")
    return unused_gpu_note(f"this PyTorch needs a working NVIDIA driver for CUDA {torch.version.cuda} or later")


def _has_nvidia_gpu() -> bool:
    """Asks the system, since a PyTorch without CUDA sees no GPU. Linux lists one even if it has no driver."""
    try:
        if any(
            (card / "vendor").read_text().strip() == NVIDIA_VENDOR
            and (card / "class").read_text().startswith(DISPLAY_CLASS)
            for card in PCI_DEVICES.glob("*")
        ):
            return True
        tool = shutil.which("nvidia-smi")
        listing = subprocess.run([tool, "-L"], capture_output=True, timeout=DRIVER_TIMEOUT_SECONDS) if tool else None
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing is not None and listing.stdout.startswith(b"GPU ")


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Surrounds all work on `device` that threads may share. A GPU's failure becomes that one request's error."""
    try:
        with DEVICE_LOCKS.get(device.type, nullcontext()):
            yield
    except torch.OutOfMemoryError as error:
        raise MedVQAError("The GPU ran out of memory, so try again or use the CPU.") from error
    except RuntimeError as error:  # cuDNN, cuBLAS and MPS have no error class of their own
        if device.type == "cpu":
            raise
        raise MedVQAError(f"The GPU failed ({first_line(error)}), so start again or use the CPU.") from error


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
