"""φ of eq. 6: VGG-16 up to relu3_1."""

import safetensors.torch
import torch
from torch import Tensor, nn

from ..device import has_bfloat16
from ..errors import InputError
from ..hub import FILE, find_pretrained
from ..storage import PathLike

REPOSITORY = "timm/vgg16.tv_in1k"
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"


class Vgg(nn.Module):
    """The feature network of the perceptual loss."""

    def __init__(self, folder: PathLike | None) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, pooled in [(3, 64, 0), (64, 64, 1), (64, 128, 0), (128, 128, 1), (128, 256, 0)]:
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True), *[nn.MaxPool2d(2)] * pooled]
        self.features = nn.Sequential(*layers).requires_grad_(False)
        file = find_pretrained(REPOSITORY, REVISION, folder, "VGG")
        try:
            tensors = safetensors.torch.load(file.read())
            self.load_state_dict({name: tensors[name] for name in self.state_dict()})
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{file}: these are not VGG-16's weights; use {REPOSITORY}'s {FILE}") from error

    def forward(self, frames: Tensor) -> Tensor:
        """Of (N, H, W, 3) frames in B, G, R order."""
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=frames.device)
        with torch.autocast(frames.device.type, torch.bfloat16, enabled=has_bfloat16(frames.device.type)):
            return self.features(((frames.flip(-1) - mean) / deviation).permute(0, 3, 1, 2)).float()
