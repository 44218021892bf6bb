"""Starting the question stage from a checkpoint, and fusing a format-1 run of it."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from transformers import ElectraModel

from medvqa.inference.checkpoint import Checkpoint, save_checkpoint
from train.engine.run_folder import checkpoint_path, kept_checkpoints
from train.engine.storage import write_json, write_weights
from train.grounded.text.stage import QuestionStage
from train.soup.averaging import uniform_soup
from train.soup.learned import learned_soup


@pytest.fixture(scope="module")
def stage(encoders):
    return QuestionStage(str(encoders / "electra"))


def first_release_weights(stage, seed):
    torch.manual_seed(seed)
    config = ElectraModel.config_class(vocab_size=50, **stage.config["electra"])
    heads = {"form": 17, "finding": 6, "place": 19}
    network = nn.ModuleDict({"electra": ElectraModel(config)})
    network["heads"] = nn.ModuleDict({name: nn.Linear(config.hidden_size, count) for name, count in heads.items()})
    return network.state_dict()


def test_a_start_gives_its_layers_and_the_labels_that_it_knows(stage, tmp_path):
    old = first_release_weights(stage, seed=0)
    description = {"config": {"electra": stage.config["electra"]}}
    save_checkpoint(Checkpoint(description, {"text": old}, {}), tmp_path / "start")
    started = QuestionStage(stage.text_encoder, tmp_path / "start").task().network.state_dict()
    assert started["electra.layers.0.output.weight"].equal(old["electra.encoder.layer.0.output.dense.weight"])
    assert started["heads.form.weight"][:17].equal(old["heads.form.weight"])
    assert len(started["electra.pieces.weight"]) == len(stage.vocabulary["pieces"])
    assert started["splitter.weight"].any()


def test_a_first_release_run_is_fused_under_its_own_names(stage, tmp_path):
    settings = {"config": {"electra": stage.config["electra"]}, "schedule": {"keep": 3}}
    write_json(tmp_path / "run.json", {"format": 1, "settings": settings})
    write_json(tmp_path / "history.json", [{"step": step, "score": 0.5} for step in (1, 2)])
    for step in (1, 2):
        write_weights(checkpoint_path(tmp_path, step), first_release_weights(stage, seed=step))
    task, ingredients = stage.task(on_validation=True, folder=tmp_path), kept_checkpoints(tmp_path)
    assert len(task.questions) > 500
    first, second = (load_file(ingredient.path) for ingredient in ingredients)
    soup = uniform_soup(ingredients, task.score)
    torch.testing.assert_close(soup.weights, {name: (first[name] + second[name]) / 2 for name in first})
    assert 0 <= soup.record["score"] <= 1
    assert learned_soup(ingredients, task, steps=2).record["ingredients"][0]["share"] != 0.5
