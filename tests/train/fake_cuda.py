"""A CUDA device that needs no GPU: its tensors have a shape, a type and a device, and no values."""

import copy
from contextlib import contextmanager

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

CUDA = torch.device("cuda:0")


@contextmanager
def on_fake_cuda(network, batch):
    """Yields copies of both on the device. Mixing in a tensor that was left on the CPU raises, as it would there."""
    network = copy.deepcopy(network)
    with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()), torch.no_grad():
        for module in network.modules():  # what `to` moves, and nothing else
            for tensors in (module._parameters, module._buffers):
                tensors.update({name: _moved(value) for name, value in tensors.items() if value is not None})
        yield network, {name: _moved(value) for name, value in batch.items()}


def _moved(tensor):
    assert tensor.dtype is not torch.float64, "MPS has no float64"
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)
