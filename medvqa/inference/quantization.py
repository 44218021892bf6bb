"""Storing weights in a byte each. They are widened again at load, so this saves space and not arithmetic."""

import torch
from torch import Tensor

SCALE = ":scale"  # ends the name of a matrix's scales
MIN_VALUES = 20_000  # smaller tensors save little, and their rounding errors have less room to cancel


def narrowed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Large matrices as int8 with a scale for each row, and the other floats as float16."""
    stored = {}
    for name, value in weights.items():
        if value.is_floating_point() and value.ndim > 1 and value.numel() >= MIN_VALUES:
            largest = value.float().abs().amax(tuple(range(1, value.ndim)), keepdim=True)
            scale = (largest / 127).clamp(min=1e-6).half()
            stored[name] = (value.float() / scale).round().clamp(-127, 127).to(torch.int8)
            stored[name + SCALE] = scale
        else:
            stored[name] = value.half() if value.is_floating_point() else value
    return stored


def widened(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `narrowed`, up to its rounding. Weights that have no scales pass through."""
    return {
        name: value.float().mul_(stored[name + SCALE]) if name + SCALE in stored else value
        for name, value in stored.items()
        if not name.endswith(SCALE)
    }
