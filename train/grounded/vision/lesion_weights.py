"""Taking the lesion network out of a grounded checkpoint to train it further, and putting it back."""

from dataclasses import replace

from medvqa.inference.checkpoint import Checkpoint
from medvqa.networks.lesions import LesionNetwork
from train.engine.storage import Weights

PREFIX = "lesions."  # among a checkpoint's image weights
MEASURED = ("results", "validation")  # in its description


def network_weights(checkpoint: Checkpoint, network: str) -> Weights:
    """Those of one of its image networks, by that network's own names."""
    image, prefix = checkpoint.weights["image"], f"{network}."
    return {name.removeprefix(prefix): value for name, value in image.items() if name.startswith(prefix)}


def lesion_network(checkpoint: Checkpoint) -> LesionNetwork:
    """A trainable float32 copy, on the CPU, from a `migrated` checkpoint."""
    config = checkpoint.description["config"]
    network = LesionNetwork(config["lesion_depths"], len(config["channels"]))
    network.load_state_dict(network_weights(checkpoint, "lesions"))
    return network


def with_lesion_weights(checkpoint: Checkpoint, weights: Weights) -> Checkpoint:
    image = checkpoint.weights["image"] | {PREFIX + name: value for name, value in weights.items()}
    return replace(checkpoint, weights=checkpoint.weights | {"image": image})


def derived(checkpoint: Checkpoint, **records: object) -> Checkpoint:
    """With `records` in its description, and without the results that were measured before it was changed."""
    description = {name: value for name, value in checkpoint.description.items() if name not in MEASURED}
    return replace(checkpoint, description=description | records)
