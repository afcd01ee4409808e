"""Choosing where torch computes."""

import torch

from .errors import InputError


def choose_device(wanted: str) -> str:
    """The device for "auto", "cpu" or "cuda". A GPU counts only if a real operation runs on it."""
    if wanted == "cpu":
        return "cpu"
    if (problem := gpu_problem()) is None:
        return "cuda"
    if wanted == "cuda":
        raise InputError(f"--device cuda: {problem}; use --device cpu, or see `tapetum doctor`")
    return "cpu"


def has_bfloat16(device: str) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    return torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()


def gpu_problem() -> str | None:
    """Why CUDA cannot be used, or None if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    if not torch.cuda.is_available():
        return "no NVIDIA GPU or driver was found"
    try:
        ones = torch.ones(1, 8, 8, 8, device="cuda", dtype=torch.half)
        if torch.conv2d(ones, ones).item() != 512:
            return "a convolution on the GPU gave a wrong result"
    except RuntimeError as error:
        return f"a convolution on the GPU failed ({str(error).splitlines()[0]})"
    return None
