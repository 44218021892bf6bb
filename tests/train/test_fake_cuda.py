"""Every network's forward pass and loss on a fake CUDA device, which shows any tensor that stays on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

from medvqa.inference.checkpoint import SHIPPED, load_checkpoint
from medvqa.inference.image.answerability import claim_head
from medvqa.networks.readability import ReadabilityNetwork
from medvqa.networks.swin import SwinPyramid
from tests.train.fake_cuda import CUDA, on_fake_cuda
from train.grounded.recipe import CACHE, GroundedRecipe
from train.grounded.text.stage import QuestionStage
from train.grounded.vision.answerability import HeadTask, labelled_claims
from train.grounded.vision.corpus import load_corpus
from train.grounded.vision.lesion_weights import lesion_network
from train.lesson.soup import VARIATIONS
from train.lesson.task import LessonTask, simulated_photos
from train.papers.paper import PaperRecipe
from train.papers.vt_transformer import AnswerabilityRecipe

needs_cuda_build = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of PyTorch")
pytestmark = needs_cuda_build


def assert_runs_on_cuda(task):
    with on_fake_cuda(task.network, task.batch(0, np.random.default_rng(0))) as (network, batch):
        task.network = network
        for training in (True, False):
            loss = task.loss(network.train(training), batch)
            assert (loss.device, loss.shape, loss.dtype) == (CUDA, (), torch.float32)


def test_a_tensor_left_on_the_cpu_is_caught():
    layer = nn.Linear(2, 2)
    layer.offsets = torch.ones(2)
    with on_fake_cuda(layer, {"x": torch.ones(3, 2)}) as (network, batch), pytest.raises(RuntimeError, match="device"):
        network(batch["x"]) + network.offsets


def test_the_paper_network(dme_vqa, encoders):
    names = {"image_encoder": str(encoders / "swin"), "text_encoder": str(encoders / "electra")}
    assert_runs_on_cuda(PaperRecipe(data=dme_vqa, **names).task())


@pytest.mark.parametrize(("image", "frozen"), [("vit", False), ("resnet", False), ("vit", True)])
def test_the_answerability_network(vizwiz, encoders, image, frozen):
    names = {"image_encoder": str(encoders / image), "text_encoder": str(encoders / "bert")}
    assert_runs_on_cuda(AnswerabilityRecipe(data=vizwiz, frozen=frozen, **names).task(on_validation=True))


def test_the_question_network(encoders):
    assert_runs_on_cuda(QuestionStage(str(encoders / "electra")).task())


@pytest.fixture(scope="module")
def grounded_run(tmp_path_factory):
    return tmp_path_factory.mktemp("grounded")


@pytest.mark.parametrize("stage", ["lesions", "overview", "readability", "questions"])
def test_the_grounded_networks(tiny_idrid, encoders, grounded_run, monkeypatch, stage):
    monkeypatch.setattr(SwinPyramid, "load_pretrained", lambda _: None)
    assert_runs_on_cuda(
        GroundedRecipe(idrid=tiny_idrid, text_encoder=str(encoders / "electra")).task(stage, grounded_run)
    )


def test_the_grounded_answerability_head(tiny_idrid, grounded_run):
    corpus = load_corpus(tiny_idrid, None, None, grounded_run / CACHE / "photos")
    claims = labelled_claims(ReadabilityNetwork().eval(), corpus, 2, np.random.default_rng(0))
    assert_runs_on_cuda(HeadTask(claim_head(), claims, claims))


def test_the_lesson():
    photos = simulated_photos([VARIATIONS[1].camera], 1, [0])
    assert_runs_on_cuda(LessonTask(lesion_network(load_checkpoint(SHIPPED)), VARIATIONS[1], photos, photos))
