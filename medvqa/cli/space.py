"""Writing a folder that is a complete Hugging Face Space, and uploading it."""

import re
import shutil
import tempfile
from http import HTTPStatus
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from medvqa.answers.wording import NOT_A_DEVICE
from medvqa.errors import MedVQAError
from medvqa.files.photo import open_photo
from medvqa.files.tables import csv_file
from medvqa.files.writing import write_file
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

The model was trained on IDRiD (Porwal et al., CC BY 4.0) and on other public data sets,
which the project's model card credits.
The licence above is the code's: the weights are for research and teaching only.

{credit}
"""
APP = """import sys
from pathlib import Path

from medvqa.cli.commands import parse_arguments
from medvqa.cli.serve import build_demo, exiting_on_error, serve

CASES = Path(__file__).with_name("cases")
options = ["--cases", str(CASES)] if CASES.is_dir() else []

with exiting_on_error():
    demo = build_demo(parse_arguments(["serve", *options, *(sys.argv[1:] if __name__ == "__main__" else [])]))
    if __name__ == "__main__":
        serve(demo)
"""
HARDWARE = {"zerogpu": "zero-a10g", "cpu": "cpu-basic"}  # by the names of --hardware
PAYMENT_NEEDED = {
    "zerogpu": "This account can't have another ZeroGPU Space, so delete one, or try --hardware cpu on a paid plan.",
    "cpu": "CPU hardware needs a paid plan, so leave --hardware at zerogpu, which a free account can have.",
}
CAUSES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Hugging Face didn't accept the sign-in, so run `hf auth login`.",
    HTTPStatus.FORBIDDEN: "This sign-in may not write there, so check USER, and that the token has write access.",
    HTTPStatus.NOT_FOUND: "Hugging Face has no such user or Space, so check the name.",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "The Space is larger than this account may store.",
    HTTPStatus.TOO_MANY_REQUESTS: "Hugging Face has had too many requests from this account, so try again later.",
}


def write_space(
    folder: Path,
    model_path: Path | None = None,
    cases: Path | None = None,
    push: str | None = None,
    hardware: str = "zerogpu",
) -> None:
    """Write a Space, and upload it to `push`, a USER/NAME. If either fails, `folder` is left as it was.

    `folder` must be new or empty, since all that it holds will be published. `hardware` is a key of HARDWARE.
    """
    if push and not re.fullmatch(r"[\w.-]+/[\w.-]+", push):
        raise MedVQAError(f"A Space is named USER/NAME, not {push!r}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MedVQAError(f"{folder} isn't empty, and all that it holds would be published, so choose a new folder.")
    folder = folder.resolve()
    if folder.is_relative_to(PACKAGE.resolve()):
        raise MedVQAError("The Space can't be written inside the medvqa package, so choose another folder.")
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".medvqa-", dir=nearest) as scratch:
        (draft := Path(scratch, "space")).mkdir()
        _fill(draft, model_path, cases)
        if push:
            _push(draft, push, hardware)
        if folder.exists():  # it may be the working directory, which mustn't be replaced
            for child in draft.iterdir():
                child.rename(folder / child.name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)


def _fill(folder: Path, model_path: Path | None, cases: Path | None) -> None:
    from medvqa.inference.checkpoint import DESCRIPTION_FILE, SHIPPED, load_checkpoint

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
    texts = {"README.md": readme, "app.py": APP, "LICENSE": _licence(), "requirements.txt": _requirements()}
    for name, text in texts.items():
        write_file(folder / name, text, overwrite=False)


def _beside_package(name: str) -> str | None:
    """A file of the checkout or the Space that this runs from. None if the package is installed."""
    path = PACKAGE.with_name(name)
    return path.read_text(encoding="utf-8") if PACKAGE.with_name("app.py").exists() and path.exists() else None


def _licence() -> str:
    return _beside_package("LICENSE") or str(metadata.distribution("medvqa").read_text("licenses/LICENSE"))


def _requirements() -> str:
    return _beside_package("requirements.txt") or "".join(
        f"{line}\n" for line in metadata.requires("medvqa") or [] if "extra ==" not in line
    )


def _write_cases(cases: tuple[TeachingCase, ...], folder: Path) -> None:
    """Only the retina is published: no file name, metadata or burnt-in text."""
    folder.mkdir(parents=True)
    rows = []
    for number, case in enumerate(cases, 1):
        photo = open_photo(case.path)
        view = view_of(photo)
        image, mask = f"case-{number:03}.jpg", f"case-{number:03}-mask.png" if case.mask else ""
        side = min(CASE_PX, round(view.frame.side))
        write_file(folder / image, retina_jpeg(photo, view, side, anonymous=True), overwrite=False)
        if (exudates := case.exudate_mask()) is not None:
            marked = view.frame.cut(exudates.astype(np.uint8) * 255, photo.size, side)
            Image.fromarray(cv2.compare(marked, 0, cv2.CMP_GT)).save(folder / mask)
        rows.append((image, case.reference or "", {True: "yes", False: "no", None: ""}[case.exudates], mask))
    write_file(folder / "cases.csv", csv_file(("image", "grade", "exudates", "mask"), rows), overwrite=False)
    write_file(folder / CREDIT_FILE, cases[0].credit, overwrite=False)


def _push(folder: Path, repo_id: str, hardware: str) -> None:
    from huggingface_hub import HfApi, SpaceHardware, get_token
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, HTTPError

    if get_token() is None:
        raise MedVQAError("Nobody is signed in to Hugging Face here, so run `hf auth login`.")
    hub = HfApi()
    try:
        tier = SpaceHardware(HARDWARE[hardware])
        hub.create_repo(repo_id, repo_type="space", space_sdk="gradio", space_hardware=tier, exist_ok=True)
        # Cases from an earlier push must not stay public unnoticed.
        hub.upload_folder(
            repo_id=repo_id, repo_type="space", folder_path=folder, delete_patterns=["medvqa/*", "cases/*"]
        )
    except HfHubHTTPError as error:
        status = error.response.status_code
        causes = CAUSES | {HTTPStatus.PAYMENT_REQUIRED.value: PAYMENT_NEEDED[hardware]}
        otherwise = "Hugging Face failed, so try again later." if status >= 500 else "Hugging Face refused the Space."
        said = f" It said: {' '.join(error.server_message.split())}" if error.server_message else ""
        raise MedVQAError(causes.get(status, otherwise) + said) from error
    except HFValidationError as error:
        raise MedVQAError(f"Hugging Face doesn't allow the name {repo_id!r}.") from error
    except (HTTPError, ConnectionError) as error:
        raise MedVQAError("Hugging Face can't be reached, so check the network, and HF_HUB_OFFLINE.") from error
