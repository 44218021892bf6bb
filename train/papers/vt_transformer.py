"""The answerability recipe: VT-Transformer, which scores whether a question can be answered from a picture."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import send_to_device
from sklearn.metrics import average_precision_score, confusion_matrix
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

from medvqa.files.photo import open_photo
from medvqa.inference.checkpoint import Checkpoint, damaged
from medvqa.inference.encoders import encoder_from
from medvqa.inference.paper import squashed
from medvqa.networks.answerability import AnswerabilityHead
from medvqa.networks.paper import normalised
from train.data.vizwiz import Pair, read_labelled
from train.engine.defaults import BERT, VIT
from train.engine.loop import Batch
from train.engine.pretrained import accepting_other_names, downloading, pretrained_encoder
from train.engine.recipe import INITIAL_SEED, EpochRecipe, EpochTask
from train.evaluation.metrics import class_scores, share

log = logging.getLogger(__name__)

HEAD_WIDTH = 512
SCORING_BATCH = 32
CLASSES = ("unanswerable", "answerable")


class VtTransformer(nn.Module):
    def __init__(self, image: nn.Module, text: nn.Module, tokenizer: Tokenizer, config: dict[str, Any]) -> None:
        super().__init__()
        self.image, self.text, self.tokenizer, self.config = image, text, tokenizer, config
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(64)
        # [CLS] is used as it is, and an unused layer stalls training in several processes.
        for encoder in (image, text):
            if any(True for _ in getattr(encoder, "pooler", nn.Identity()).parameters()):
                encoder.pooler = None  # type: ignore[assignment]
        with torch.no_grad():
            self.eval()
            blank = torch.zeros((1, config["side"], config["side"], 3), dtype=torch.uint8)
            sizes = self.image_features(blank).shape[1], self.text_features(self.tokenize(["a"])).shape[1]
        self.head = AnswerabilityHead(*sizes, HEAD_WIDTH, config["fusion"])

    def tokenize(self, questions: Sequence[str]) -> Tensor:
        return torch.tensor([encoding.ids for encoding in self.tokenizer.encode_batch(list(questions))])

    def image_features(self, pictures: Tensor) -> Tensor:
        """From (N, side, side, 3) uint8: a transformer's [CLS] vector, or a convolutional network's pooled one."""
        pixels = normalised(pictures, self.config["mean"], self.config["std"])
        output = self.image(pixels.permute(0, 3, 1, 2))
        return output.last_hidden_state[:, 0] if output.last_hidden_state.ndim == 3 else output.pooler_output.flatten(1)

    def text_features(self, tokens: Tensor) -> Tensor:
        return self.text(tokens, attention_mask=tokens != 0).last_hidden_state[:, 0]

    def forward(self, pictures: Tensor, tokens: Tensor, which: Tensor) -> Tensor:
        return self.head(self.image_features(pictures), self.text_features(tokens)[which])

    @property
    def encoders(self) -> dict[str, nn.Module]:
        return {"image": self.image, "text": self.text}

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "VtTransformer":
        try:
            config = checkpoint.description["config"]
            image, text = (encoder_from(config[part], checkpoint.weights[part]) for part in ("image", "text"))
            network = cls(image, text, Tokenizer.from_str(checkpoint.vocabulary), config)
            network.head.load_state_dict(checkpoint.weights["head"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise damaged(error) from error
        return network.eval()


class Encoded:
    """Pairs with each picture decoded once and, for frozen encoders, each picture and question encoded once."""

    def __init__(self, network: VtTransformer, pairs: Sequence[Pair], frozen: bool) -> None:
        self.network, self.pairs, self.frozen = network, pairs, frozen
        paths, self.questions = (
            list(dict.fromkeys(p.image for p in pairs)),
            list(dict.fromkeys(p.question for p in pairs)),
        )
        log.info("preparing %d pictures and %d questions", len(paths), len(self.questions))
        picture_of, question_of = ({key: index for index, key in enumerate(keys)} for keys in (paths, self.questions))
        self.indices = torch.tensor([(picture_of[pair.image], question_of[pair.question]) for pair in pairs])
        self.targets = torch.tensor([float(pair.answerable or 0) for pair in pairs])
        self.pictures = torch.cat([self._prepared(chunk) for chunk in _chunks(paths)])
        if frozen:
            self.texts = torch.cat(
                [self._frozen(network.text_features, network.tokenize(q)) for q in _chunks(self.questions)]
            )

    def _prepared(self, paths: Sequence[Path]) -> Tensor:
        pictures = torch.from_numpy(
            np.stack([squashed(open_photo(path), self.network.config["side"]) for path in paths])
        )
        return self._frozen(self.network.image_features, pictures) if self.frozen else pictures

    @torch.no_grad()
    def _frozen(self, encode: Any, inputs: Tensor) -> Tensor:
        return encode(inputs.to(next(self.network.parameters()).device)).float().cpu()

    def batch(self, examples: Sequence[int]) -> Batch:
        pictures, questions = self.indices[list(examples)].T
        if self.frozen:
            return {"image_features": self.pictures[pictures], "text_features": self.texts[questions]}
        distinct, which = questions.unique(return_inverse=True)
        tokens = self.network.tokenize([self.questions[index] for index in distinct])
        return {"pictures": self.pictures[pictures], "tokens": tokens, "which": which}

    @torch.no_grad()
    def scores(self) -> np.ndarray:
        scorer = self.network.head if self.frozen else self.network
        device = next(scorer.parameters()).device
        batches = (send_to_device(self.batch(chunk), device) for chunk in _chunks(range(len(self.pairs))))
        return torch.cat([scorer(**batch) for batch in batches]).cpu().numpy()


@dataclass(frozen=True, kw_only=True)
class AnswerabilityRecipe(EpochRecipe):
    name = "answerability"
    soup_name = "vt-transformer"
    learning_rate: float = 2e-5
    image_encoder: str = VIT
    text_encoder: str = BERT
    fusion: str = "product"
    from_scratch: bool = False  # the image encoder
    frozen: bool = False  # both encoders

    def task(self, on_validation: bool = False) -> "VtTask":
        training, validation = read_labelled(self.data, "train"), self.sample(read_labelled(self.data, "val"))
        torch.manual_seed(INITIAL_SEED)
        with downloading(self.image_encoder):
            processor = AutoImageProcessor.from_pretrained(self.image_encoder)
            config = AutoConfig.from_pretrained(self.image_encoder)
        if self.from_scratch:
            image = accepting_other_names(AutoModel.from_config(config))
        else:
            image = pretrained_encoder(self.image_encoder)
        text = pretrained_encoder(self.text_encoder)
        with downloading(self.text_encoder):
            tokenizer = AutoTokenizer.from_pretrained(self.text_encoder).backend_tokenizer
        levels = getattr(processor, "data_config", None) or {"mean": processor.image_mean, "std": processor.image_std}
        settings = {
            "side": getattr(config, "image_size", 224),
            "mean": levels["mean"],
            "std": levels["std"],
            "fusion": self.fusion,
        }
        configs = {"image": image.config.to_diff_dict(), "text": text.config.to_diff_dict()}
        network = VtTransformer(image, text, tokenizer, {**configs, **settings}).to(PartialState().device)
        held_out = Encoded(network, validation, self.frozen)
        return VtTask(self, held_out if on_validation else Encoded(network, training, self.frozen), held_out)


class VtTask(EpochTask):
    def __init__(self, recipe: AnswerabilityRecipe, training: Encoded, validation: Encoded) -> None:
        super().__init__(training.network.head if recipe.frozen else training.network)
        self.recipe, self.whole_network, self.size = recipe, training.network, len(training.pairs)
        self.training, self.validation = training, validation

    def batch(self, index: int, rng: np.random.Generator) -> Batch:
        examples = self.examples_of(index)
        return {**self.training.batch(examples), "target": self.training.targets[examples]}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return F.mse_loss(network(**{name: part for name, part in batch.items() if name != "target"}), batch["target"])

    def validate(self) -> float:
        """Average precision."""
        return float(average_precision_score(self.validation.targets, self.validation.scores()))


def answerability_results(pairs: Sequence[Pair], scores: np.ndarray) -> dict[str, Any]:
    expected, given = (
        [CLASSES[int(pair.answerable or 0)] for pair in pairs],
        [CLASSES[int(score >= 0.5)] for score in scores],
    )
    by_class = class_scores(expected, given, CLASSES)
    return {
        "average_precision": float(average_precision_score([pair.answerable for pair in pairs], scores)),
        "f1_unanswerable": by_class["classes"].get("unanswerable", {}).get("f1"),
        "overall": share([a == b for a, b in zip(expected, given, strict=True)], [pair.image for pair in pairs]),
        **by_class,
        "confusion": {"labels": CLASSES, "rows": confusion_matrix(expected, given, labels=CLASSES).tolist()},
    }


def _chunks(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + SCORING_BATCH] for start in range(0, len(items), SCORING_BATCH))
