import numpy as np
import pytest
import torch
from torch import nn

from train.engine.loop import Task
from train.engine.storage import write_weights
from train.soup.averaging import Ingredient, best_value, greedy_soup, uniform_soup
from train.soup.learned import learned_soup


def nearness_to_4(weights):
    return -abs(float(weights["weight"]) - 4)


@pytest.fixture
def ingredients(tmp_path):
    def make(*values):
        made = []
        for index, value in enumerate(values):
            weights = {"weight": torch.tensor([[float(value)]])}
            write_weights(tmp_path / f"{index}.safetensors", weights)
            made.append(Ingredient(str(value), nearness_to_4(weights), tmp_path / f"{index}.safetensors"))
        return made

    return make


@pytest.mark.parametrize(
    ("values", "tried", "joined", "weight"),
    [
        ([9], ["9"], [True], 9),
        ([0, 6, 3], ["3", "6", "0"], [True, True, False], 4.5),  # 4.5 is nearer than 3; adding 0 gives 3 again
        ([5, 7, 9], ["5", "7", "9"], [True, False, False], 5),
        ([5, 1], ["5", "1"], [True, True], 3),  # a tie joins: 3 is as near as 5
        ([5, 3], ["5", "3"], [True, True], 4),  # of equal scores, the first given is first
        ([5, 6, 1], ["5", "6", "1"], [True, False, True], 3),  # a refused one leaves no trace in the average
        ([5, 2, 8, -1], ["5", "2", "8", "-1"], [True, True, False, False], 3.5),
        ([5, 1, 9], ["5", "1", "9"], [True, True, True], 5),  # the third counts a third, not a half
    ],
)
def test_the_greedy_rule(ingredients, values, tried, joined, weight):
    soup = greedy_soup(ingredients(*values), nearness_to_4)
    assert [entry["name"] for entry in soup.record["ingredients"]] == tried
    assert [entry["joined"] for entry in soup.record["ingredients"]] == joined
    assert float(soup.weights["weight"]) == pytest.approx(weight)
    assert soup.record["score"] == pytest.approx(-abs(weight - 4))


def test_the_uniform_soup_takes_everything_and_best_value_takes_one(ingredients):
    assert float(uniform_soup(ingredients(0, 3, 12), nearness_to_4).weights["weight"]) == pytest.approx(5)
    assert float(best_value(ingredients(0, 3, 5)).weights["weight"]) == 3


class TowardsFour(Task):
    def batch(self, index, rng):
        return {"x": torch.ones(1, 1)}

    def loss(self, network, batch):
        return (network(batch["x"]) - 4).square().sum()

    def validate(self):
        return nearness_to_4(self.network.state_dict())


def test_the_learned_soup_finds_the_mix(ingredients):
    soup = learned_soup(ingredients(3, 7), TowardsFour(nn.Linear(1, 1, bias=False)), steps=100)
    assert np.allclose([entry["share"] for entry in soup.record["ingredients"]], [0.75, 0.25], atol=0.01)
