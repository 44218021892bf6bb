"""Model soups: averaging the weights of checkpoints (Wortsman et al., 2022)."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from train.engine.storage import Weights

log = logging.getLogger(__name__)

Validate = Callable[[Weights], float]


@dataclass(frozen=True)
class Ingredient:
    name: str
    score: float  # on validation data, higher is better
    path: Path


@dataclass(frozen=True)
class Soup:
    weights: Weights
    record: dict[str, Any]  # method, score, and for each ingredient its name, score, score_with_it and joined


def best_value(ingredients: Sequence[Ingredient]) -> Soup:
    """The best checkpoint alone; of equals, the first."""
    best = max(ingredients, key=lambda ingredient: ingredient.score)
    return Soup(
        load_file(best.path), {"method": "best value", "score": best.score, "ingredients": [_entry(best, best.score)]}
    )


def greedy_soup(ingredients: Sequence[Ingredient], validate: Validate) -> Soup:
    """Go through the ingredients best first. One joins if the average with it validates no worse than without."""
    best, *others = sorted(ingredients, key=lambda ingredient: -ingredient.score)
    soup, score, size = load_file(best.path), best.score, 1
    entries = [_logged(_entry(best, score)) if others else _entry(best, score)]
    for ingredient in others:
        candidate = _moved(soup, ingredient, 1 / (size + 1))
        candidate_score = validate(candidate)
        joined = candidate_score >= score
        if joined:
            soup, score, size = candidate, candidate_score, size + 1
        entries.append(_logged(_entry(ingredient, candidate_score, joined)))
    return Soup(soup, {"method": "greedy", "score": score, "ingredients": entries})


def uniform_soup(ingredients: Sequence[Ingredient], validate: Validate) -> Soup:
    return soup_of("uniform", ingredients, [1 / len(ingredients)] * len(ingredients), validate)


def soup_of(method: str, ingredients: Sequence[Ingredient], shares: Sequence[float], validate: Validate) -> Soup:
    weights = mixed(ingredients, shares)
    score = validate(weights)
    entries = [_logged(_entry(one, score) | {"share": part}) for one, part in zip(ingredients, shares, strict=True)]
    return Soup(weights, {"method": method, "score": score, "ingredients": entries})


def mixed(ingredients: Sequence[Ingredient], shares: Sequence[float]) -> Weights:
    """The weighted mean, kept as a running one so that only one ingredient is in memory at a time."""
    soup, total = load_file(ingredients[0].path), shares[0]
    for ingredient, share in zip(ingredients[1:], shares[1:], strict=True):
        total += share
        soup = _moved(soup, ingredient, share / total)
    return soup


def _moved(soup: Weights, towards: Ingredient, share: float) -> Weights:
    """Counters and indices keep their first value."""
    addition = load_file(towards.path)
    return {
        name: value.lerp(addition[name], share) if value.is_floating_point() else value for name, value in soup.items()
    }


def _entry(ingredient: Ingredient, score_with_it: float, joined: bool = True) -> dict[str, Any]:
    return {"name": ingredient.name, "score": ingredient.score, "score_with_it": score_with_it, "joined": joined}


def _logged(entry: dict[str, Any]) -> dict[str, Any]:
    verdict = (
        f"joins with a share of {entry['share']:.3f}"
        if "share" in entry
        else "joins"
        if entry["joined"]
        else "stays out"
    )
    log.info("soup: %(name)s scores %(score).4f alone and %(score_with_it).4f in the soup: " + verdict, entry)
    return entry
