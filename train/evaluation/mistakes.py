"""A page of a model's mistakes, each with the evidence that its answer rested on."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from medvqa.answers.confidence import percent
from medvqa.errors import MedVQAError
from medvqa.inference.model import Model
from medvqa.overlay import draw_overlay
from medvqa.ui.render import data_uri
from train.data.items import DECLINED
from train.evaluation.metrics import Prediction

MAX_PICTURES = 200  # for each model; more would make a page that is slow to open
JPEG_QUALITY = 85


@dataclass
class Card:
    """The mistakes about one region of one photo, which share a picture."""

    mistakes: list[Prediction]
    picture: str = ""  # a data URI


def mistakes_page(results: Sequence[tuple[Model, Sequence[Prediction]]], name_of: Callable[[Path], str]) -> str:
    """Self-contained HTML with a section for each model. `name_of` gives a photo's caption."""
    sections = [(model.version, predictions, _cards(model, predictions)) for model, predictions in results]
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return templates.get_template("mistakes.html").render(
        sections=sections, name_of=name_of, percent=percent, declined=DECLINED, max_pictures=MAX_PICTURES
    )


def _cards(model: Model, predictions: Sequence[Prediction]) -> list[Card]:
    """The most confident mistake first, and declined questions last."""
    by_place: dict[object, Card] = {}
    for mistake in sorted((one for one in predictions if not one.right), key=lambda one: -(one.confidence or 0)):
        by_place.setdefault((mistake.item.image, mistake.item.region), Card([])).mistakes.append(mistake)
    cards = list(by_place.values())
    by_photo: dict[Path, list[Card]] = {}
    for card in cards[:MAX_PICTURES]:
        by_photo.setdefault(card.mistakes[0].item.image, []).append(card)
    for its_cards, reading in zip(by_photo.values(), model.read_each(by_photo), strict=True):
        for card in its_cards:
            if not isinstance(reading, MedVQAError) and not card.mistakes[0].failed:
                item, jpeg = card.mistakes[0].item, io.BytesIO()
                overlay = draw_overlay(reading, reading.ask(item.question, item.open_region()))
                overlay.convert("RGB").save(jpeg, "JPEG", quality=JPEG_QUALITY)
                card.picture = data_uri(jpeg.getvalue())
    return cards
