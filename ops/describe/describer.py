"""Runs enhancer, backbone and adapter over small frames, on a CPU or a GPU."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from ..device import choose_device
from ..errors import TapetumError
from .described import Described
from .dinov2 import Dinov2
from .forms import Forms, pack_tokens
from .front import enhanced
from .models import Description
from .reranker import Reranker


class Describer:
    """Several threads may call it at once."""

    def __init__(self, order: Description, device: str, *, threads: int) -> None:
        self.device = choose_device(device)
        self.batch_frames = 64 if self.device == "cuda" else 1
        self.threads = threads
        self._order = order
        self._backbone = Dinov2(order.backbone).to(self.device)
        self._adapter = order.descriptor.network().to(self.device)
        self._enhancer = order.enhancer and order.enhancer.network().to(self.device, memory_format=torch.channels_last)  # pyright: ignore
        self._forms = order.fit and Forms(order.fit, self.device)
        self._reranker: Reranker | None = self._adapter.reranker if order.local_features else None
        self._turn = threading.Lock() if self.device == "cuda" else nullcontext()

    def _use_threads(self) -> None:
        if torch.get_num_threads() != self.threads:  # the setting belongs to the calling thread
            torch.set_num_threads(self.threads)

    @torch.inference_mode()
    def __call__(self, frames: Sequence[np.ndarray], *, queries: bool = False) -> list[Described]:
        """`frames` come from `shrink`. Queries keep their local features unpacked."""
        if not frames:
            return []
        self._use_threads()
        try:
            with self._turn:  # while one thread waits for its results, the next queues its work
                with torch.autocast(self.device, torch.half, enabled=self.device == "cuda"):
                    features = self._backbone(enhanced(frames, self._enhancer, self.device), self._adapter.layers)
                tokens = self._adapter(features._replace(layers=[layer.float() for layer in features.layers]))
                records = pack_tokens(tokens)
                if self._forms:
                    records = self._forms.advance(records, "tokens", self._order.form)
                local = self._reranker.local(tokens.vectors) if self._reranker else None
            if local is None:
                kept = [None] * len(frames)
            else:
                kept = local.half().cpu().numpy() if queries else Reranker.pack(local, features.attention)
            return [Described(*pair) for pair in zip(records.cpu().numpy(), kept, strict=True)]
        except torch.OutOfMemoryError as error:
            raise TapetumError("the GPU is out of memory; free it, or use --device cpu") from error

    @torch.inference_mode()
    def rerank(self, local: np.ndarray, candidates: np.ndarray, similarity: np.ndarray) -> np.ndarray:
        """The log odds that each candidate, by its packed features, shows the query's place."""
        assert self._reranker is not None
        self._use_threads()
        query = torch.from_numpy(local).to(self.device).float()
        # A CPU is quicker with few at a time, which stay in its cache.
        groups = np.array_split(candidates, 1 if self.device == "cuda" else -(-len(candidates) // 4))
        matches = torch.cat([Reranker.matches(query, group) for group in groups])
        return self._reranker(matches, torch.tensor(similarity, device=self.device).float()).cpu().numpy()
