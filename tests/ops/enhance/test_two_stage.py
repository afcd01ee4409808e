import pytest
import torch

from tapetum.ops.enhance.two_stage import TwoStage
from tapetum.ops.training.two_stage_recipe import content_loss, discriminator, relativistic

# Each layer's output side, input channels and output channels.
TABLE_I = {
    "conv1": (128, 3, 32),
    "conv2": (128, 32, 32),
    "down1": (64, 32, 32),
    "down2": (32, 32, 64),
    "down3": (16, 64, 128),
    "down4": (8, 128, 256),
    "conv3": (8, 256, 512),
    "conv4": (8, 512, 512),
    "up1": (16, 512, 256),
    "fusion1": (16, 384, 256),
    "up2": (32, 256, 128),
    "fusion2": (32, 192, 128),
    "up3": (64, 128, 64),
    "fusion3": (64, 96, 64),
    "up4": (128, 64, 32),
    "fusion4": (128, 64, 32),
    "conv5": (128, 32, 3),
}


@torch.no_grad()
def test_every_layer_has_the_shape_of_table_i():
    model, seen = TwoStage(), {}
    for name, layer in model.named_children():
        layer.register_forward_hook(
            lambda _, x, y, name=name: seen.update({name: (y.shape[2], x[0].shape[1], y.shape[1])})
        )
    assert model.refine(torch.rand(1, 128, 128, 3)).shape == (1, 128, 128, 3)
    assert list(seen.items()) == list(TABLE_I.items())
    assert sum(values.numel() for values in model.parameters()) == pytest.approx(16.2e6, rel=0.01)


def test_the_loss_is_equations_5_to_9():
    toned = torch.full((1, 4, 4, 3), 0.5)
    refined = toned + torch.tensor([0, 0.2, 0, 0.2])[:, None]
    assert content_loss(refined, toned, lambda x: x).item() == pytest.approx(0.1 + 0.02**0.5 / 0.5 + 0.01 * 0.2)
    assert relativistic(torch.tensor([0.7]), torch.tensor([0.2])).item() == pytest.approx(0.5)
    assert discriminator(8)(torch.rand(1, 3, 40, 72)).shape == (1, 1, 5, 9)
