"""PSNR and SSIM against a reference, as the literature computes them: per channel."""

import torch
from torch import Tensor


def psnr(frames: Tensor, references: Tensor) -> Tensor:
    """Decibels for each of (N, H, W, C) frames in 0–1. Equal frames score 100."""
    return -10 * (frames - references).square().mean((1, 2, 3)).clamp_min(1e-10).log10()


def at_brightness_of(frames: Tensor, references: Tensor) -> Tensor:
    """Each frame scaled to its reference's mean, and clipped at white."""
    wanted, own = (values.mean((1, 2, 3), keepdim=True) for values in (references, frames))
    return (frames * (wanted / own.clamp_min(1e-6))).clamp(0, 1)


def _gaussian_rows(length: int, like: Tensor) -> Tensor:
    """(length - 10, length): an 11-tap window of σ 1.5 at each position where it fits."""
    offset = torch.arange(length) - torch.arange(5, length - 5)[:, None]
    window = torch.exp(-offset.square() / 4.5) * (offset.abs() <= 5)
    return (window / window.sum(1, keepdim=True)).to(like)


def _windowed(values: Tensor) -> Tensor:
    """Training's small crops go quickest through two matrix products, whose cost grows with the cube of a side."""
    if max(values.shape[2:]) <= 128:
        return _gaussian_rows(values.shape[2], values) @ (values @ _gaussian_rows(values.shape[3], values).T)
    taps = _gaussian_rows(11, values).expand(values.shape[1], 1, 1, 11)
    return torch.conv2d(torch.conv2d(values, taps, groups=len(taps)), taps.mT, groups=len(taps))


def ssim(frames: Tensor, references: Tensor) -> Tensor:
    """Structural similarity (Wang et al., 2004) for each of (N, H, W, C) frames in 0–1."""
    x, y = frames.permute(0, 3, 1, 2).contiguous(), references.permute(0, 3, 1, 2).contiguous()
    mean_x, mean_y, squares, product = map(_windowed, (x, y, x * x + y * y, x * y))
    mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
    brightness = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    structure = (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)
    return (brightness * structure).mean((1, 2, 3))
