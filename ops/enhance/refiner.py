"""Stage two of the compact model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .conditioning import perceptron


class Refiner(nn.Module):
    """A U-net at half size and below that removes what stage one amplified, told of the noise by `features`."""

    STRIDE = 8

    def __init__(self, widths: tuple[int, ...], features: int) -> None:
        super().__init__()
        top, middle, bottom = widths

        def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, stride, padding=1)

        self.widths = [top, middle, bottom]
        self.modulation = perceptron(32, 2 * sum(widths), features)
        self.enter = nn.Conv2d(3, top, 4, stride=2, padding=1)
        self.down1, self.encode = conv(top, middle, 2), conv(middle, middle)
        self.down2 = conv(middle, bottom, 2)
        self.core1, self.core2 = conv(bottom, bottom), conv(bottom, bottom)
        self.up2, self.decode2 = nn.ConvTranspose2d(bottom, middle, 2, 2), conv(middle, middle)
        self.up1, self.decode1 = nn.ConvTranspose2d(middle, top, 2, 2), conv(top, top)
        self.leave = conv(top, 12)
        nn.init.zeros_(self.leave.weight)

    def forward(self, frames: Tensor, features: Tensor) -> Tensor:
        _, height, width, channels = frames.shape
        gains, biases = self.modulation(features)[:, :, None, None].chunk(2, dim=1)
        gains, biases = (gains + 1).split(self.widths, dim=1), biases.split(self.widths, dim=1)

        def modulated(features: Tensor, level: int) -> Tensor:
            return torch.addcmul(biases[level], features, gains[level]).relu_()

        x = frames.sub(0.5).mul_(4).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)  # channels-last
        if height % self.STRIDE or width % self.STRIDE:
            x = functional.pad(x, (0, -width % self.STRIDE, 0, -height % self.STRIDE), mode="replicate")
        top = modulated(self.enter(x), 0)
        middle = self.encode(modulated(self.down1(top), 1)).relu_()
        bottom = modulated(self.down2(middle), 2)
        bottom = self.core2(self.core1(bottom).relu_()).add_(bottom).relu_()
        middle = self.decode2(self.up2(bottom).add_(middle)).relu_()
        decoded = self.decode1(self.up1(middle).add_(top)).relu_().add(top)
        residual = self._sub_pixel(decoded)[:, :height, :width]
        return torch.add(frames, residual if channels == 3 else residual.mean(-1, keepdim=True), alpha=0.25)

    def _sub_pixel(self, features: Tensor) -> Tensor:
        """`pixel_shuffle(leave(features))` as (N, H, W, 3). With the filters in that order, it is a plain copy."""
        weight, bias = (t.unflatten(0, (3, 4)).transpose(0, 1).flatten(0, 1) for t in self.leave.parameters())
        cells = functional.conv2d(features, weight, bias, padding=1).permute(0, 2, 3, 1)
        count, rows, columns, _ = cells.shape
        return cells.unflatten(3, (2, 6)).transpose(2, 3).reshape(count, 2 * rows, 2 * columns, 3)
