"""How the compact model is trained: the lift first, then the refiner behind the frozen lift.

Trained together, the error in guessing a camera's tone curve would drown the refiner's gradient.
Apart, the refiner's target is exact: the same lift on a noise-free frame.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..enhance.brightness import evenness
from ..enhance.compact import Compact
from ..enhance.exposure import measure
from ..enhance.network import Network
from ..enhance.tonemap import luminance
from ..metrics.fidelity import at_brightness_of, ssim
from .darkness import SIDE, Example, Look, Mix, exposed_longer, make_example
from .example_pool import ExamplePool
from .photographs import Footage
from .trainer import Phase

BATCH = 16
_FOR_LIFT, _FOR_REFINER = Mix((0.66, 0.17, 0.17), False, 144 * 108), Mix((0.42, 0.38, 0.2), True, 256 * 192)
_LIFT_STEPS = 1500  # at most
_SCATTERED = 256  # pixels of an example that the lift learns from


def _false_corners(frames: Tensor, targets: Tensor) -> Tensor:
    """Contrast that the target does not have, on the grey image, at three levels of a pyramid such as ORB's.

    A tracker takes a corner that noise left in place of a good one, so too much contrast costs more than too little.
    """
    pair, total = torch.cat([luminance(frames), luminance(targets)]).permute(0, 3, 1, 2), frames.new_zeros(())
    for _ in range(3):
        for axis in (2, 3):
            own, wanted = pair.diff(dim=axis).chunk(2)
            total = total + 0.25 * (own - wanted).abs().mean() + 0.5 * (own.abs() - wanted.abs()).relu().mean()
        pair = functional.avg_pool2d(pair, 2)
    return total / 3


def _distance(frames: Tensor, targets: Tensor) -> Tensor:
    errors, unlike = frames - targets, 1 - ssim(frames, targets).mean()
    tints = functional.avg_pool2d((errors - luminance(errors)).permute(0, 3, 1, 2), 8)  # the others hardly mind one
    return errors.abs().mean() + tints.abs().mean() + 0.25 * unlike + _false_corners(frames, targets)


def _cropped(example: Example, rng: np.random.Generator) -> Example:
    top, left = (rng.integers(side - SIDE + 1) for side in example.dark.shape[:2])
    axes = (1, 0, 2) if rng.random() < 0.5 else (0, 1, 2)
    lit, dim, dark = (frame[top : top + SIDE, left : left + SIDE].transpose(axes) for frame in example[:3])
    return Example(lit, dim, dark, example.exposure)


def phases(
    model: Compact, footage: Footage, steps: int, rng: np.random.Generator, *, fine: bool, teacher: Network | None
) -> list[Phase]:
    """`steps` for the refiner, after up to an eighth as many for the lift. A trained refiner is `fine`-tuned gently.

    If there are real dark frames, a quarter of the examples get the level and noise of one, and the lift also
    learns from those that are unevenly lit, which are the hardest to simulate.
    With a `teacher`, the whole model learns to give what that one does.
    """
    device = next(model.parameters()).device
    looks, real = [Look.of(frame) for frame in footage.dark], [measure(frame) for frame in footage.dark]
    nights = [number for number, exposure in enumerate(real) if evenness(exposure) < 0.2]

    def simulated(own: np.random.Generator, mix: Mix) -> Example:
        look = looks[own.integers(len(looks))] if looks and own.random() < 0.25 else None
        photograph = footage.lit[own.integers(len(footage.lit))]
        if mix is _FOR_REFINER and own.random() < 0.8:
            # Or else it learns which hues are common, and turns a noisy crimson into orange.
            photograph = np.ascontiguousarray(photograph[..., own.permutation(photograph.shape[2])])
        return make_example(photograph, own, look, mix)

    def scattered(own: np.random.Generator) -> Example:
        if nights and own.random() < 0.3:
            number = nights[own.integers(len(nights))]
            *frames, exposure = exposed_longer(footage.dark[number], real[number], own)
        else:
            *frames, exposure = simulated(own, _FOR_LIFT)
        rows, columns = (own.integers(side, size=(1, _SCATTERED)) for side in frames[0].shape[:2])
        lit, dim, dark = (frame[rows, columns] for frame in frames)
        return Example(lit, dim, dark, exposure)

    scenes = ExamplePool(scattered, rng, 20_000, 5)
    frames = ExamplePool(lambda own: simulated(own, _FOR_REFINER), rng, 300, 0.4)

    def tensors(examples: Sequence[Example]) -> list[Tensor]:
        return [
            torch.from_numpy(np.ascontiguousarray(np.stack(column))).to(device)
            for column in zip(*examples, strict=True)
        ]

    def crops() -> list[Tensor]:
        return tensors([_cropped(example, rng) for example in frames.draw(BATCH)])

    def lift_loss() -> Tensor:
        lit, dim, _, exposure = tensors(scenes.draw(4 * BATCH))
        tone = model.curve(exposure, model.aim.mean(exposure))
        # How bright the photographer made a scene cannot be told in the dark, so it is not asked for.
        errors = (at_brightness_of(tone.mapped(dim), lit) - lit).square().mean((1, 2, 3))
        return (errors + 2e-4).log().mean() / 20 + 0.5  # as PSNR does, it counts each frame alike

    def refiner_loss() -> Tensor:
        _, dim, dark, exposure = crops()
        with torch.no_grad():
            # As with --brightness, some are lifted more or less than usual.
            factors = np.where(rng.random(BATCH) < 0.3, rng.uniform(0.6, 1.6, BATCH), 1)
            tone = model.curve(exposure, model.aim.mean(exposure) * exposure.new_tensor(factors))
            target, noisy, features = tone.applied(dim), tone.applied(dark), model.features(exposure, tone)
        return _distance(model.refiner(noisy, features), target)

    def imitation_loss(teacher: Network) -> Tensor:
        _, _, dark, exposure = crops()
        for slot, number in enumerate(rng.integers(len(real), size=BATCH // 2) if real else ()):
            frame = footage.dark[number]
            top, left = (rng.integers(side - SIDE + 1) for side in frame.shape[:2])
            crop = frame[top : top + SIDE, left : left + SIDE] / np.iinfo(frame.dtype).max
            dark[slot], exposure[slot] = torch.from_numpy(crop), torch.from_numpy(real[number])
        with torch.no_grad():
            target = teacher(dark, exposure).clamp(0, 1)
        return _distance(model(dark, exposure), target)

    if teacher:
        return [Phase("distillation", model, lambda: imitation_loss(teacher), steps, 2e-3, helpers=[frames])]
    return [
        Phase(
            "curve",
            model.curve,
            lift_loss,
            min(_LIFT_STEPS, max(1, steps // 8)),
            4e-3,
            weight_decay=0.1,
            helpers=[scenes],
        ),
        Phase("refiner", model.refiner, refiner_loss, steps, 1.2e-3 if fine else 2e-3, helpers=[frames]),
    ]
