"""Tiny encoders, and a tiny IDRiD drawn from the CC0 photo, so that every recipe runs offline."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import transformers as hf
from PIL import Image

from medvqa.files import idrid
from medvqa.teaching.simulation import with_exudates
from train.cli import main
from train.engine.device import train_on
from train.grounded.text.phrasings import lexicon

SIDE = 705
DISC, FOVEA = (112, 322), (353, 350)
CLUSTERS = {0: [], 1: [(540, 280), (560, 420), (500, 180)], 2: [(395, 320), (330, 400), (540, 280)]}


def train(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


@pytest.fixture(scope="session", autouse=True)
def training_device():
    """As the commands choose it. Accelerate keeps its first choice, and left alone would take MPS on a Mac."""
    train_on("auto")


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "?",
        *letters,
        *(f"##{x}" for x in letters),
        *sorted(lexicon()),
    ]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    size["initializer_range"] = 0.15
    torch.manual_seed(0)
    for name, model in {
        "electra": hf.ElectraModel(hf.ElectraConfig(vocab_size=len(vocabulary), embedding_size=32, **size)),
        "bert": hf.BertModel(hf.BertConfig(vocab_size=len(vocabulary), **size)),
        "swin": hf.SwinModel(hf.SwinConfig(image_size=56, embed_dim=8, depths=[1, 1], num_heads=[1, 2])),
        "vit": hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **size)),
        "resnet": hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])),
    }.items():
        model.save_pretrained(folder / name)
        if name in ("electra", "bert"):
            hf.BertTokenizer(vocab=vocabulary).save_pretrained(folder / name)
        else:
            hf.ViTImageProcessor().save_pretrained(folder / name)
    return folder


@pytest.fixture(scope="session")
def tiny_idrid(tmp_path_factory):
    root = tmp_path_factory.mktemp("idrid")
    healthy = cv2.resize(skimage.data.retina(), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    held_out = json.loads(Path(idrid.__file__).with_name("idrid_split.json").read_text())

    def numbers(part, official, count):
        if official == "Testing":
            return list(range(1, count + 1))
        taken = held_out[part]["val"] + held_out[part]["unused"]
        return (
            [n for n in range(1, 55) if n not in taken][:count]
            + held_out[part]["val"][:count]
            + held_out[part]["unused"][:1]
        )

    def save(picture, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)

    def save_mask(marked, path):
        mask = Image.fromarray(marked.astype(np.uint8), "P")
        mask.putpalette([0, 0, 0, 255, 0, 0])
        save(mask, path)

    for official, folder in idrid.SETS.items():
        for number in numbers("A", official, 1):
            pixels, name = with_exudates(healthy, np.add(CLUSTERS[2], number)), f"IDRiD_{number:02}"
            save(Image.fromarray(pixels), root / "A. Segmentation/1. Original Images" / folder / f"{name}.jpg")
            truths = root / "A. Segmentation/2. All Segmentation Groundtruths" / folder
            save_mask(pixels[..., 1] > 1.25 * healthy[..., 1], truths / "3. Hard Exudates" / f"{name}_EX.tif")
            save_mask(cv2.circle(np.zeros((SIDE, SIDE)), DISC, 52, 1, -1), truths / "5. Optic Disc" / f"{name}_OD.tif")
        grades = {f"IDRiD_{number:03}": index % 3 for index, number in enumerate(numbers("B", official, 3))}
        for name, grade in grades.items():
            picture = Image.fromarray(with_exudates(healthy, CLUSTERS[grade]))
            save(picture, root / "B. Disease Grading/1. Original Images" / folder / f"{name}.jpg")
        for where, rows in {
            "B. Disease Grading/2. Groundtruths": {name: (grade, grade) for name, grade in grades.items()},
            "C. Localization/2. Groundtruths/1. Optic Disc Center Location": dict.fromkeys(grades, DISC),
            "C. Localization/2. Groundtruths/2. Fovea Center Location": dict.fromkeys(grades, FOVEA),
        }.items():
            (root / where).mkdir(parents=True, exist_ok=True)
            lines = ["Image name,One,Two ,,", *(f"{name},{a},{b},," for name, (a, b) in rows.items()), ",,,,"]
            (root / where / f"IDRiD_{official} Labels.csv").write_text("\r\n".join(lines))
    return root


@pytest.fixture(scope="session")
def dme_vqa(tiny_idrid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dme-vqa")
    train("build-dme-vqa", "--idrid", tiny_idrid, "--out", folder)
    return folder


@pytest.fixture(scope="session")
def paper_options(dme_vqa, encoders):
    encoding = ["--image-encoder", encoders / "swin", "--text-encoder", encoders / "electra"]
    return [str(option) for option in ("--data", dme_vqa, *encoding, "--batch-size", 16)]


@pytest.fixture(scope="session")
def vizwiz(tiny_idrid, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vizwiz")
    train("build-answerability", "--idrid", tiny_idrid, "--out", folder)
    return folder
