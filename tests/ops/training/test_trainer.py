import dataclasses

import torch

from tapetum.ops.enhance.compact import Compact
from tapetum.ops.training.compact_recipe import phases
from tapetum.ops.training.trainer import optimise
from tests.pictures import lit


def test_the_refiner_learns_and_leaves_the_curve_alone():
    torch.manual_seed(0)
    model, photographs = Compact(), [lit(seed, 120, 160) for seed in range(4)]
    curve = [parameter.clone() for parameter in model.curve.parameters()]

    def held_out():
        return phases(model, photographs, 1, seed=1)[1].loss().item()

    before = held_out()
    optimise(dataclasses.replace(phases(model, photographs, 1, seed=0)[1], steps=40), lambda _: None)
    assert held_out() < 0.97 * before
    assert all(map(torch.equal, curve, model.curve.parameters()))
