"""Checkpoints and runs open whichever version of transformers named their parameters."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from medvqa.inference.encoders import encoder_from, published_name, published_weights
from train.engine.pretrained import pretrained_encoder

# One name from each file that transformers 5.0 wrote. They are those of the published models.
NAMES_IN_5_0 = {
    "swin": "encoder.layers.0.blocks.0.attention.self.query.weight",
    "vit": "encoder.layer.0.attention.attention.query.weight",
    "electra": "encoder.layer.0.attention.self.query.weight",
    "bert": "encoder.layer.0.attention.self.query.weight",
    "resnet": "embedder.embedder.convolution.weight",
}


@pytest.fixture(params=NAMES_IN_5_0)
def kind(request):
    return request.param


@pytest.fixture
def encoder(kind, encoders):
    return pretrained_encoder(str(encoders / kind))


@pytest.fixture
def as_5_0_saved_it(kind, encoders):
    weights = load_file(encoders / kind / "model.safetensors")
    assert NAMES_IN_5_0[kind] in weights
    index = "encoder.layers.0.blocks.0.attention.self.relative_position_index"
    return weights | ({index: torch.zeros(49, 49, dtype=torch.long)} if kind == "swin" else {})


def assert_same(weights, expected):
    torch.testing.assert_close(dict(weights), dict(expected), rtol=0, atol=0)


def test_weights_are_stored_under_their_published_names(kind, encoder):
    stored = published_weights(encoder)
    assert NAMES_IN_5_0[kind] in stored
    assert_same({published_name(kind, name): value for name, value in encoder.state_dict().items()}, stored)


def test_a_checkpoint_opens_under_either_naming(encoder, as_5_0_saved_it):
    for weights in (as_5_0_saved_it, encoder.state_dict()):
        assert_same(encoder_from(encoder.config.to_diff_dict(), weights).state_dict(), encoder.state_dict())


def test_a_run_of_another_version_loads_into_its_network(encoder, as_5_0_saved_it):
    network = nn.ModuleDict({"image": encoder, "head": nn.Linear(1, 1, bias=False)})
    expected = {name: value.clone() for name, value in network.state_dict().items()}
    nn.utils.vector_to_parameters(
        torch.zeros_like(nn.utils.parameters_to_vector(network.parameters())), network.parameters()
    )
    stored = {f"image.{name}": value for name, value in as_5_0_saved_it.items()}
    network.load_state_dict(stored | {"head.weight": expected["head.weight"]})
    assert_same(network.state_dict(), expected)


def test_a_missing_weight_is_never_left_random(kind, encoder, as_5_0_saved_it):
    del as_5_0_saved_it[NAMES_IN_5_0[kind]]
    with pytest.raises(ValueError, match="no weights for"):
        encoder_from(encoder.config.to_diff_dict(), as_5_0_saved_it)


def test_a_configuration_cannot_ask_for_downloaded_code(encoders):
    encoder = pretrained_encoder(str(encoders / "electra"))
    asked = dict.fromkeys(("attn_implementation", "_attn_implementation_internal"), "not-a-kernel")
    asked["quantization_config"] = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    restored = encoder_from(encoder.config.to_diff_dict() | asked, encoder.state_dict())
    assert restored.config._attn_implementation == "eager"
    assert not hasattr(restored.config, "quantization_config") and not restored.use_kernels
