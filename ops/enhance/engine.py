"""Runs a torch model over frames of any size and type, on a CPU or a GPU."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..device import choose_device
from ..errors import TapetumError
from ..treatment import Subject
from .exposure import BLACK
from .network import Network
from .tiles import tiles

CPU_PIXELS = 2_200_000  # in one pass: 1080p goes whole
CPU_BATCH_PIXELS = 16_384  # tiny frames share a pass's fixed cost; more would only leave the cache
CUDA_PIXELS = 9_000_000  # 4K goes whole, and 752×464 in batches of 25
_MOST_PADDED = 32  # frames
COMPILE_FRAMES = 200_000  # compiling takes tens of seconds and saves about 0.1 ms a frame


class TorchEngine:
    """The engine of any torch model: it batches, tiles and converts frames."""

    def __init__(self, model: Network, device: str, *, threads: int, frames: int) -> None:
        self.device = choose_device(device)
        self._cuda = self.device == "cuda"
        self._threads = threads
        self._model = model.to(self.device, memory_format=torch.channels_last)  # pyright: ignore
        self._margin, self._smallest, self._strength = model.margin, (4 * model.margin) ** 2, model.strength
        self._launching = threading.Lock()
        self.max_pixels = CUDA_PIXELS if self._cuda else CPU_PIXELS
        self.batch_pixels = CUDA_PIXELS if self._cuda else CPU_BATCH_PIXELS
        self._forward: Callable[[Tensor, Tensor, Tensor], Tensor] = self._enhance
        if self._cuda and frames >= COMPILE_FRAMES:
            torch._dynamo.config.suppress_errors = True  # without a compiler, carry on uncompiled
            self._forward = torch.compile(self._enhance)

    def __call__(self, subjects: Sequence[Subject]) -> list[np.ndarray | None]:
        if torch.get_num_threads() != self._threads:  # the setting belongs to the calling thread
            torch.set_num_threads(self._threads)
        alike = defaultdict(list)
        for index, subject in enumerate(subjects):
            if self._strength(subject.exposure):
                alike[subject.pixels.shape, subject.pixels.dtype].append(index)
        results: list[np.ndarray | None] = [None] * len(subjects)
        for indices in alike.values():
            for index, pixels in zip(indices, self._fitted([subjects[i] for i in indices]), strict=True):
                results[index] = pixels
        return results

    def _fitted(self, subjects: list[Subject]) -> list[np.ndarray]:
        """Frames of one shape, in passes that fit in memory: smaller batches first, then tiles."""
        height, width = subjects[0].pixels.shape[:2]
        results: list[np.ndarray] = []
        tiny = not self._cuda and 2 * height * width <= CPU_BATCH_PIXELS
        while waiting := subjects[len(results) :]:
            limit = self.max_pixels
            size = min(_MOST_PADDED, CPU_BATCH_PIXELS // (height * width)) if tiny else limit // (height * width)
            batch = waiting[:size]
            try:
                # A batch of tiny frames is always full, so that a frame's rounding never depends on its company.
                padded = (batch * size)[:size] if tiny else batch
                results += self._pass(padded)[: len(batch)] if batch else [self._tiled(waiting[0], limit)]
            except torch.OutOfMemoryError as error:
                tried = len(batch) * height * width or limit
                if tried <= self._smallest:
                    raise TapetumError("the GPU is out of memory; free it, or use --device cpu") from error
                self.max_pixels = max(self._smallest, tried // 2)
        return results

    def _tiled(self, subject: Subject, limit: int) -> np.ndarray:
        result = np.empty_like(subject.pixels)
        for tile in tiles(result.shape[0], result.shape[1], limit, self._margin):
            result[tile.write] = self._pass([subject._replace(pixels=subject.pixels[tile.read])])[0][tile.keep]
        return result

    @torch.inference_mode()
    def _pass(self, batch: list[Subject]) -> list[np.ndarray]:
        first = batch[0].pixels
        kind = torch.uint8 if first.itemsize == 1 else torch.uint16
        frames = torch.empty((len(batch), *first.shape), dtype=kind, pin_memory=self._cuda)
        np.stack([subject.pixels for subject in batch], out=frames.numpy())
        inputs = (
            frames.view(*frames.shape[:3], -1),
            torch.from_numpy(np.stack([subject.exposure for subject in batch])),
            torch.tensor([self._strength(subject.exposure) for subject in batch]).view(-1, 1, 1, 1),
        )
        if not self._cuda:
            return list(self._forward(*inputs).reshape(frames.shape).contiguous().numpy())
        # One thread queues its batch while the last one's is still running; each then sleeps until its own is back.
        with self._launching, torch.autocast("cuda", torch.half):
            enhanced = self._forward(*(tensor.to("cuda", non_blocking=True) for tensor in inputs))
            frames.copy_(enhanced.reshape(frames.shape), non_blocking=True)
            done = torch.cuda.Event(blocking=True)
            done.record(torch.cuda.current_stream())
        done.synchronize()
        return list(frames.numpy())

    def _enhance(self, frames: Tensor, exposure: Tensor, share: Tensor) -> Tensor:
        white = 255 if frames.dtype == torch.uint8 else 65535
        original = frames.float().div_(white)
        black = exposure[:, BLACK].view(-1, 1, 1, 1)
        levelled = torch.addcmul(black / (black - 1), original, 1 / (1 - black)).clamp_min_(0)
        blended = original.lerp_(self._model(levelled, exposure).float(), share)
        return blended.mul_(white).add_(0.5).clamp_(0, white).to(frames.dtype)
