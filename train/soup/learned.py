"""The learned soup: the mixing weights are fitted by gradient descent on validation data."""

from collections.abc import Sequence

import numpy as np
import torch
from accelerate.utils import send_to_device
from safetensors.torch import load_file

from train.engine.loop import Task
from train.soup.averaging import Ingredient, Soup, mixed, soup_of

STEPS = 30
LEARNING_RATE = 0.1


def learned_soup(ingredients: Sequence[Ingredient], task: Task, steps: int = STEPS) -> Soup:
    """`task` must give batches of validation data.

    The loss's gradient for an ingredient's share is its gradient for the weights, dotted with that ingredient.
    So the ingredients are read one at a time, and memory doesn't grow with their number.
    """
    logits = torch.zeros(len(ingredients), requires_grad=True)
    optimizer = torch.optim.Adam([logits], LEARNING_RATE)
    network = task.network.eval()
    for step in range(steps):
        shares = logits.softmax(0)
        network.load_state_dict(mixed(ingredients, shares.tolist()))
        network.zero_grad()
        task.loss(network, send_to_device(task.batch(step, np.random.default_rng(step)), task.device)).backward()
        slopes = []
        for ingredient in ingredients:
            network.load_state_dict(load_file(ingredient.path))  # leaves the gradients as they are
            slopes.append(float(sum((p.grad * p.detach()).sum() for p in network.parameters() if p.grad is not None)))
        optimizer.zero_grad()
        shares.backward(torch.tensor(slopes))
        optimizer.step()
    return soup_of("learned", ingredients, logits.softmax(0).tolist(), task.score)
