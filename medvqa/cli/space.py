"""Writing a folder that is a complete Hugging Face Space, and uploading it."""

import re
import shutil
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from medvqa.answers.wording import NOT_A_DEVICE
from medvqa.errors import MedVQAError
from medvqa.files.masks import open_mask
from medvqa.files.photo import open_photo
from medvqa.files.tables import csv_file
from medvqa.retina.display import retina_jpeg
from medvqa.retina.view import view_of
from medvqa.teaching.cases import CREDIT_FILE, TeachingCase, load_cases

PACKAGE = Path(__file__).parents[1]
CASE_PX = 1792
README = """---
title: medvqa
short_description: Ask a retinal photograph about diabetic macular edema
sdk: gradio
sdk_version: {gradio}
python_version: "3.12"
app_file: app.py
license: mit
---

Upload a retinal photograph, pick a region, and ask about diabetic macular edema.
{notice} Uploads go to a public server, so don't send patients' photos.

The model was trained on IDRiD (Porwal et al., CC BY 4.0), PALM, HRF and CHASE_DB1.

{credit}
"""
APP = """import sys

from medvqa.cli.commands import main

sys.exit(main({arguments!r} + sys.argv[1:]))
"""


def write_space(folder: Path, model_path: Path | None = None, cases: Path | None = None) -> None:
    """`folder` must be new or empty, since all that it holds will be published."""
    from medvqa.inference.checkpoint import DESCRIPTION_FILE, SHIPPED, load_checkpoint

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MedVQAError(f"{folder} isn't empty, and all that it holds would be published, so choose a new folder.")
    if folder.resolve().is_relative_to(PACKAGE.resolve()):
        raise MedVQAError("The Space can't be written inside the medvqa package, so choose another folder.")
    teaching = load_cases(cases)
    source = model_path or SHIPPED
    model_files = [DESCRIPTION_FILE, *load_checkpoint(source).description["files"]]
    if cases:
        _write_cases(teaching, folder / "cases")
    shutil.copytree(PACKAGE, folder / "medvqa", ignore=shutil.ignore_patterns("__pycache__", SHIPPED.name))
    (weights := folder / "medvqa" / SHIPPED.name).mkdir()
    for name in model_files:
        shutil.copyfile(source / Path(name).name, weights / Path(name).name)
    readme = README.format(gradio=metadata.version("gradio"), notice=NOT_A_DEVICE, credit=teaching[0].credit)
    (folder / "README.md").write_text(readme, encoding="utf-8")
    (folder / "app.py").write_text(APP.format(arguments=["serve", *(["--cases", "cases"] if cases else [])]))
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in _requirements()))


def _requirements() -> list[str]:
    checkout = PACKAGE.parent / "requirements.txt"
    if (PACKAGE.parent / "app.py").exists() and checkout.exists():
        return checkout.read_text().splitlines()
    return [line for line in metadata.requires("medvqa") or [] if "extra ==" not in line]


def _write_cases(cases: tuple[TeachingCase, ...], folder: Path) -> None:
    """Only the retina is published: no file name, metadata or burnt-in text."""
    folder.mkdir(parents=True)
    rows = []
    for number, case in enumerate(cases, 1):
        photo = open_photo(case.path)
        view = view_of(photo)
        image, mask = f"case-{number:03}.jpg", f"case-{number:03}-mask.png" if case.mask else ""
        side = min(CASE_PX, round(view.frame.side))
        (folder / image).write_bytes(retina_jpeg(photo, view, side, anonymous=True))
        if case.mask:
            marked = view.frame.cut(open_mask(case.mask).astype(np.uint8) * 255, photo.size, side)
            Image.fromarray(cv2.compare(marked, 0, cv2.CMP_GT)).save(folder / mask)
        rows.append((image, "" if case.grade is None else str(case.grade), mask))
    (folder / "cases.csv").write_bytes(csv_file(("image", "grade", "mask"), rows))
    (folder / CREDIT_FILE).write_text(cases[0].credit, encoding="utf-8")


def push_space(folder: Path, repo_id: str) -> None:
    import httpx
    from huggingface_hub import HfApi

    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo_id):
        raise MedVQAError(f"A Space is named USER/NAME, not {repo_id!r}.")
    hub = HfApi()
    try:
        hub.create_repo(repo_id, repo_type="space", space_sdk="gradio", exist_ok=True)
        # Cases from an earlier push must not stay public unnoticed.
        hub.upload_folder(
            repo_id=repo_id, repo_type="space", folder_path=folder, delete_patterns=["medvqa/*", "cases/*"]
        )
    except (httpx.HTTPError, OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise MedVQAError(f"The upload failed, so check the name and `hf auth login` ({cause}).") from error
