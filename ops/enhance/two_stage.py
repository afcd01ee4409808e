"""The first paper's model as written: adaptive tone mapping, then the refinement network of its Table I."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .network import Network
from .tonemap import ToneMap

FULL_WIDTH = 32
_STRIDE = 16


def _conv(inputs: int, outputs: int, size: int = 3, *, active: bool = True) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    nn.init.kaiming_normal_(conv.weight, 0.2 if active else 2.0)
    return nn.Sequential(conv, *[nn.LeakyReLU(0.2, inplace=True)] * active)


def _down(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs), _conv(outputs, outputs), nn.MaxPool2d(2))


class _UpProjection(nn.Module):
    """Laina et al.'s block, after bilinear up-sampling as in Hu et al."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.main = nn.Sequential(_conv(inputs, outputs, 5), _conv(outputs, outputs, active=False))
        self.projection = _conv(inputs, outputs, 5, active=False)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return functional.leaky_relu(self.main(x) + self.projection(x), 0.2)


class TwoStage(Network):
    """Its layers have Table I's names. `width` is conv1's channels, and scales all the rest."""

    margin = 192

    def __init__(self, width: int = FULL_WIDTH) -> None:
        super().__init__(width=width)
        self.tone_map = ToneMap()
        self.conv1, self.conv2 = _conv(3, width), _conv(width, width)
        self.down1, self.down2 = _down(width, width), _down(width, 2 * width)
        self.down3, self.down4 = _down(2 * width, 4 * width), _down(4 * width, 8 * width)
        self.conv3, self.conv4 = _conv(8 * width, 16 * width), _conv(16 * width, 16 * width)
        for number, (own, skip) in enumerate([(8, 4), (4, 2), (2, 1), (1, 1)], 1):
            self.add_module(f"up{number}", _UpProjection(2 * own * width, own * width))
            fusion = nn.Sequential(_conv((own + skip) * width, own * width), _conv(own * width, own * width))
            self.add_module(f"fusion{number}", fusion)
        self.conv5 = nn.Conv2d(width, 3, 3, padding=1)
        self._start_as_identity()

    @torch.no_grad()
    def _start_as_identity(self) -> None:
        """Three channels carry the frame along the top skip connection, so training need not first learn to copy it."""
        width = self.arguments["width"]
        if width < 3:
            return
        top = (self.conv1, self.conv2, self.get_submodule("fusion4"), self.conv5)
        convs = [layer for block in top for layer in block.modules() if isinstance(layer, nn.Conv2d)]
        for conv, first in zip(convs, (0, 0, width, 0, 0), strict=True):
            weight, bias = conv.parameters()
            weight[:3] *= 0.02
            weight[:3, first : first + 3, 1, 1] += torch.eye(3)
            bias[:3] = 1 if conv is convs[0] else -1 if conv is convs[-1] else 0  # leaky ReLU bends what is below 0

    def pre_enhance(self, frames: Tensor, exposure: Tensor) -> Tensor:
        """Y' of eq. 2. Half precision would not do: the gain multiplies its rounding."""
        with torch.autocast(frames.device.type, enabled=False):
            return self.tone_map(frames, exposure).clamp(0, 1)

    def refine(self, toned: Tensor) -> Tensor:
        """Y = N(Y')."""
        _, height, width, channels = toned.shape
        x = (2 * toned - 1).expand(-1, -1, -1, 3).contiguous().permute(0, 3, 1, 2)
        skips = [
            self.conv2(self.conv1(functional.pad(x, (0, -width % _STRIDE, 0, -height % _STRIDE), mode="replicate")))
        ]
        for down in (self.down1, self.down2, self.down3):
            skips.append(down(skips[-1]))
        x = self.conv4(self.conv3(self.down4(skips[-1])))
        for number, skip in enumerate(reversed(skips), 1):
            x = self.get_submodule(f"up{number}")(x)
            x = self.get_submodule(f"fusion{number}")(torch.cat([x, skip], dim=1))
        refined = (self.conv5(x)[:, :, :height, :width] + 1) / 2
        return refined.permute(0, 2, 3, 1) if channels == 3 else refined.mean(1)[..., None]

    def forward(self, frames: Tensor, exposure: Tensor) -> Tensor:
        return self.refine(self.pre_enhance(frames, exposure))
