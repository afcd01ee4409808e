"""ResEM, the second paper's enhancer: a strided encoder, a sub-pixel decoder and skip connections."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .conditioning import describe, perceptron
from .exposure import MEAN, STEP
from .network import Network


def _encoder(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs))


def _sub_pixel(inputs: int, outputs: int, size: int) -> nn.Sequential:
    """Eq. 3. The four pixels of a cell start alike, so that there is no checkerboard to unlearn."""
    conv = nn.Conv2d(inputs, 4 * outputs, size, padding=size // 2)
    for values in conv.parameters():
        values.data = values.data[::4].repeat_interleave(4, dim=0)
    return nn.Sequential(conv, nn.PixelShuffle(2))


class ResEM(Network):
    """The ResEM network."""

    margin = 80

    def __init__(self, widths: tuple[int, ...] = (24, 48, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        self.widths = list(widths)
        self.modulation = perceptron(48, 2 * sum(widths) + 1)
        self.down = nn.ModuleList(_encoder(*pair) for pair in pairwise((3, *widths)))
        self.mix = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
        self.up = nn.ModuleList(_sub_pixel(deep, shallow, 1) for shallow, deep in pairwise(widths))
        self.leave = _sub_pixel(widths[0], 3, 3)

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        _, height, width, channels = frames.shape
        mean = torch.maximum(exposure[:, MEAN], exposure[:, STEP])[:, None, None, None]
        lifted = (torch.log1p(frames / mean) * 0.65 - 0.45).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)
        settings = self.modulation(describe(exposure))[:, :, None, None]
        trust, *levels = settings.split([1, *(2 * size for size in self.widths)], dim=1)

        stride = 2 ** len(self.widths)
        x = functional.pad(lifted, (0, -width % stride, 0, -height % stride), mode="replicate")
        skips = []
        for down, level in zip(self.down, levels, strict=True):
            gain, bias = level.chunk(2, dim=1)
            x = torch.addcmul(bias, down(x), gain + 1).relu_()
            skips.append(x)
        for number in reversed(range(len(skips))):
            if number < len(self.up):
                x = (self.up[number](x) + skips[number]).relu_()  # eq. 4
            x = self.mix[number](x).add_(x).relu_()
        # The noisier the frame, the less of it is passed straight through.
        out = 0.25 * self.leave(x)[:, :, :height, :width] + lifted * (3 * trust).sigmoid() + 0.45
        return out.permute(0, 2, 3, 1) if channels == 3 else out.mean(1)[..., None]
