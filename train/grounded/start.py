"""The checkpoint that a grounded run starts from: its networks are trained further, or kept as they are."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from accelerate import PartialState
from torch import nn

from medvqa.errors import MedVQAError
from medvqa.inference.checkpoint import Checkpoint, load_checkpoint
from medvqa.inference.image.reader import image_networks
from medvqa.networks.lesions import CHANNELS
from medvqa.networks.overview import VERDICTS
from train.grounded.vision.lesion_weights import network_weights
from train.grounded.vision.lesions import with_new_channels
from train.grounded.vision.overview import with_new_verdicts
from train.grounded.vision.stages import IMAGE_CONFIG
from train.soup.averaging import Soup


@dataclass(frozen=True)
class Start:
    folder: Path

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return load_checkpoint(self.folder)

    def network(self, name: str) -> nn.Module:
        """Its "lesions" or "overview" network, on the device, with all the outputs of a new one."""
        config = self.checkpoint.description["config"] | {"channels": CHANNELS, "verdicts": VERDICTS}
        weights = network_weights(self.checkpoint, name)
        network = image_networks(config)[name]
        network.load_state_dict(with_new_channels(weights) if name == "lesions" else with_new_verdicts(weights))
        return network.to(PartialState().device).eval()

    def check_can_be_kept(self) -> None:
        config = self.checkpoint.description["config"]
        if any(config.get(name) != value for name, value in IMAGE_CONFIG.items()):
            raise MedVQAError(f"{self.folder} has other networks than this recipe's, so leave out --keep.")

    def kept(self, stage: str) -> Soup:
        """In place of a stage's result, with the record of how it was made."""
        name = "lesions" if stage == "clinics" else stage
        weights = self.checkpoint.weights["text"] if name == "questions" else network_weights(self.checkpoint, name)
        return Soup(weights, self.checkpoint.description["soups"][name])
