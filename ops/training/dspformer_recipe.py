"""How DSPFormer is trained: the pyramid on the frozen backbone's features, then the re-ranker behind it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..describe.adapter import Tokens
from ..describe.dinov2 import BackboneFeatures, Dinov2
from ..describe.dspformer import DSPFormer, coarser, finer
from ..describe.front import enhanced
from ..describe.reranker import PATCHES
from ..describe.shrink import GRID
from ..describe.vlad import fit_centres, vlad
from .places import TrainingView
from .trainer import Phase

BATCH = 6  # places
ETA = 0.2  # eq. 11
_RECONSTRUCTION = 4.0  # against the contrastive loss
_EPISODE = 72  # places
_TEMPERATURE = 0.05
_LOCAL_RATE = 2e-4
_CANDIDATES = 6  # that the re-ranker chooses from
_CELLS = np.stack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in GRID[::-1])), axis=-1)


class Seen(NamedTuple):
    """A view as the backbone saw it."""

    layers: Tensor  # (layers, patches, C), in half precision
    attention: Tensor
    colours: Tensor  # (patches, 3)
    grid: Tensor  # (rows, columns, 2): each patch's position in the reference, from -1 to 1; far outside if unknown


@torch.no_grad()
def see(view: TrainingView, backbone: Dinov2, enhancer: nn.Module | None, device: str) -> Seen:
    features = backbone(enhanced([view.frame], enhancer, device), DSPFormer.layers)
    colours = cv2.resize(view.frame, GRID[::-1], interpolation=cv2.INTER_AREA).reshape(-1, 3) / 65535
    grid = _CELLS + 9 if view.to_reference is None else cv2.perspectiveTransform(_CELLS, view.to_reference)
    tensors = (torch.cat(features.layers).half(), features.attention[0], torch.tensor(colours).float())
    return Seen(*(tensor.to(device) for tensor in (*tensors, torch.tensor(2 * grid - 1).float())))


def _features(views: Sequence[Seen]) -> BackboneFeatures:
    layers = torch.stack([view.layers for view in views], dim=1).float()
    return BackboneFeatures(list(layers), torch.empty(0), torch.stack([view.attention for view in views]))


def _as_seen_from(values: Tensor, grids: Tensor, mode: str = "bilinear") -> Tensor:
    """(N, patches, C) of references, resampled at other views' patches."""
    maps = values.mT.unflatten(2, GRID)
    return functional.grid_sample(maps, grids, mode, padding_mode="border", align_corners=False).flatten(2).mT


def phases(
    model: DSPFormer,
    places: Sequence[Sequence[Seen]],
    same: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    *,
    fine: bool = False,
) -> list[Phase]:
    """A place's first view is its reference. `same` marks the pairs of places too close to be told apart."""
    device = model.dials.device
    # The re-ranker learns how far to trust the pyramid, so it must see places that the pyramid has not.
    taught = len(places) - len(places) // 10 * 2
    judged = range(taught if taught < len(places) else 0, len(places))
    painter = nn.Linear(model.width, 3).to(device)  # H^0, which only training needs

    @torch.no_grad()
    def mapped(chosen: np.ndarray) -> tuple[Tensor, Tensor]:
        """As an index would: centres fitted to these places' references, and their descriptors."""
        tokens = Tokens(*map(torch.cat, zip(*(model(_features(places[n][:1])) for n in chosen), strict=True)))
        centres = fit_centres(tokens, model.centres)
        return centres, vlad(tokens, centres)

    def episodes() -> Iterator[tuple[np.ndarray, np.ndarray, Tensor, Tensor]]:
        """Each step queries a small index that is made anew every so often, so no centres can be relied on."""
        while True:
            firsts = 2 * rng.permutation((taught + 1) // 2)[: _EPISODE // 2]  # neighbours are hard negatives
            members = rng.permutation(np.unique(np.minimum([firsts, firsts + 1], taught - 1)))
            centres, stored = mapped(members)
            for batch in np.array_split(np.arange(len(members)), -(-len(members) // BATCH)):
                yield members, batch, centres, stored

    episode = episodes()

    def pyramid_loss() -> Tensor:
        members, batch, centres, stored = next(episode)
        chosen = members[batch]
        views = [view for number in chosen for view in places[number]]
        sizes = torch.tensor([len(places[number]) for number in chosen], device=device)
        owner, references = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
        features = _features(views)
        blend, levels = model.blend(features), model.pyramid(features)
        stages = model.stages(blend, levels)

        descriptors, own = vlad(model.joined(stages), centres), torch.tensor(batch, device=device)
        stored = stored.index_copy(0, own, descriptors[references])
        ignored = torch.tensor(same[np.ix_(chosen, members)] & (chosen[:, None] != members), device=device)
        logits = (descriptors @ stored.T / _TEMPERATURE).masked_fill(ignored[owner], -1e4)
        queries = torch.ones_like(owner, dtype=torch.bool).index_fill_(0, references, False)
        contrastive = functional.cross_entropy(logits[queries], own[owner][queries])

        grids = torch.stack([view.grid for view in views])
        known = (grids.abs() < 1).all(-1).flatten(1)[..., None].float()
        expected = _as_seen_from(blend.detach()[references][owner], grids)
        colours = _as_seen_from(torch.stack([view.colours for view in views])[references][owner], grids)
        painted = painter(sum(finer(level, stage, stage) for stage, level in enumerate(levels)))
        reconstruction = ((painted - colours).abs() * known).mean()
        for stage, tokens in enumerate(stages):  # eq. 11
            target, inside = functional.normalize(coarser(expected, stage), dim=-1), coarser(known, stage)[..., 0]
            apart = (tokens.vectors - target).square().sum(-1) * inside
            pooled = [vlad(Tokens(vectors, inside), centres) for vectors in (tokens.vectors, target)]
            reconstruction += ETA * (apart.mean() + (pooled[0] - pooled[1]).square().sum(1).mean() / 4)
        return contrastive + _RECONSTRUCTION * reconstruction

    @cache
    @torch.no_grad()
    def partners() -> tuple[Tensor, Tensor]:
        """Tokens of other views, and those of their references at the same points of the scene."""
        pairs = []
        for place in places[:taught]:
            patches = model(_features(place)).vectors[:, :PATCHES]
            grids = torch.stack([view.grid for view in place[1:]])
            known = (grids.abs() < 1).all(-1).flatten(1)
            same_points = _as_seen_from(patches[:1].expand(len(grids), -1, -1), grids, "nearest")
            pairs.append((patches[1:][known][::2].half(), same_points[known][::2].half()))
        views, references = map(torch.cat, zip(*pairs, strict=True))
        return views, references

    def matching_loss() -> Tensor:
        chosen = torch.from_numpy(rng.integers(len(partners()[0]), size=512))
        seen, stored = (model.reranker.local(tokens[chosen, None].float())[:, 0] for tokens in partners())
        logits, truth = seen @ stored.T / _TEMPERATURE, torch.arange(len(chosen), device=device)
        return functional.cross_entropy(logits, truth) + functional.cross_entropy(logits.T, truth)

    @cache
    @torch.no_grad()
    def contests() -> tuple[Tensor, Tensor]:
        """For each query, its matches with its own place and then with the likeliest wrong ones."""
        vocabulary, reranker = mapped(rng.permutation(len(places))[:100])[0], model.reranker

        def described(view: Seen) -> tuple[Tensor, Tensor]:
            tokens = model(_features([view]))
            return vlad(tokens, vocabulary)[0], reranker.local(tokens.vectors)

        stored = [(*described(place[0]), place[0].attention[None]) for place in places]
        packed = np.concatenate([reranker.pack(local, attention) for _, local, attention in stored])
        references = torch.stack([descriptor for descriptor, _, _ in stored])
        matches, similarities = [], []
        for number in judged:
            for descriptor, local in map(described, places[number][1:]):
                similarity = references @ descriptor
                wrong = similarity.masked_fill(torch.tensor(same[number], device=device), -9)
                candidates = [number, *wrong.topk(min(_CANDIDATES - 1, int((~same).sum(1).min()))).indices.tolist()]
                matches.append(reranker.matches(local[0], packed[candidates]))
                similarities.append(similarity[candidates])
        return torch.stack(matches), torch.stack(similarities)

    def reranker_loss() -> Tensor:
        matches, similarities = contests()
        chosen = torch.from_numpy(rng.integers(len(matches), size=16))
        logits = model.reranker(matches[chosen], similarities[chosen])
        truth = torch.zeros_like(logits).index_fill_(1, torch.tensor([0], device=device), 1)
        # Eq. 12 orders the candidates; eq. 13's two probabilities make the score mean something alone.
        return functional.cross_entropy(logits, truth) + functional.binary_cross_entropy_with_logits(logits, truth)

    pyramid = nn.ModuleList([model, painter])
    return [
        Phase("pyramid", pyramid, pyramid_loss, steps, 3e-4 if fine else 1.5e-3, weight_decay=0.08),
        Phase("local features", model.reranker.project, matching_loss, 4 * steps, _LOCAL_RATE),
        Phase("re-ranker", model.reranker, reranker_loss, 2 * steps, 3e-3 if fine else 2e-2),
    ]
