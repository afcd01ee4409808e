import dataclasses

import numpy as np
import pytest
import torch

from tapetum.ops.enhance.compact import Compact
from tapetum.ops.training.compact_recipe import phases
from tapetum.ops.training.darkness import Look, Mix, make_example
from tapetum.ops.training.photographs import Footage
from tapetum.ops.training.trainer import Trainer
from tests.pictures import lit


def test_the_refiner_learns_and_leaves_the_curve_alone():
    trainer = Trainer(0)
    model, footage = Compact().upgraded(), Footage([lit(seed, 120, 160) for seed in range(4)])
    curve = [parameter.clone() for parameter in model.curve.parameters()]

    def refining(rng):
        return phases(model, footage, 1, rng, fine=False, teacher=None)[1]

    before = refining(np.random.default_rng(1)).loss().item()
    trainer.run([dataclasses.replace(refining(trainer.rng), steps=40)])
    assert refining(np.random.default_rng(1)).loss().item() < 0.97 * before
    assert all(map(torch.equal, curve, model.curve.parameters()))


def test_examples_follow_the_user_s_dark_frames():
    rng = np.random.default_rng(0)
    frame = np.repeat(rng.normal(12, 3, (100, 100, 1)).clip(0), 3, axis=2).round().astype(np.uint8)
    examples = [make_example(lit(0, 120, 160), rng, Look.of(frame), Mix((1, 0, 0), False, 10_000)) for _ in range(20)]
    assert np.median([one.dark.mean() for one in examples]) * 255 == pytest.approx(12, rel=0.2)
    assert np.median([(one.dark - one.dim).std() for one in examples]) * 255 == pytest.approx(3, rel=0.25)
    assert all(np.ptp(one.dark, axis=2).max() == 0 for one in examples)
