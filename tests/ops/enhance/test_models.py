import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio as psnr

from tapetum.ops.enhance import tiles
from tapetum.ops.enhance.engine import TorchEngine
from tapetum.ops.enhance.models import SHIPPED, find_model
from tapetum.ops.enhance.tonemap import ToneMap
from tapetum.ops.errors import TapetumError
from tapetum.ops.named_weights import read_header
from tests.pictures import dark, difference, engine, lit, subject

ENGINES = {name: engine(name) for name in ("compact", "two-stage", "resem", "tone-map", "clahe")}


def test_tone_map_is_equations_2_to_4():
    frame = dark(0, 192, 192)
    x = frame / 255
    grey = x @ [0.114, 0.587, 0.299]
    log_mean = np.exp(np.log(1e-3 + grey).mean())
    adapted = np.log(grey / log_mean + 1) / np.log(grey.max() / log_mean + 1)
    expected = np.rint(np.clip(x * (adapted / np.maximum(grey, 1e-9))[..., None], 0, 1) * 255)
    assert difference(ENGINES["tone-map"]([subject(frame)])[0], expected).max() <= 2


@pytest.mark.parametrize("fraction", [1 / 50, 1 / 300])
def test_the_shipped_model_restores_a_dark_scene_better_than_the_tone_map(fraction):
    reference, frame = lit(3, 200, 300), subject(dark(3, 200, 300, fraction))
    scores = {name: psnr(reference, model([frame])[0]) for name, model in ENGINES.items()}
    assert scores["compact"] > max(20, scores["tone-map"] + 3, scores["clahe"] + 3)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_are_small_and_say_how_they_were_made(name):
    weights = find_model(name).weights
    assert len(weights) < 5e6
    assert read_header(weights)["training"].keys() >= {"recipe", "steps", "seed", "photographs_sha256"}


@pytest.mark.parametrize("name", ENGINES)
def test_lit_and_black_frames_need_no_change(name):
    assert ENGINES[name]([subject(lit()), subject(np.zeros((9, 9, 3), np.uint8))]) == [None, None]


@pytest.mark.parametrize("name", ENGINES)
@given(st.integers(1, 50), st.integers(1, 50), st.sampled_from([(), (3,)]), st.sampled_from([1, 257]))
def test_any_shape_and_depth_comes_back_brighter(name, height, width, channels, scale):
    kind = np.uint8 if scale == 1 else np.uint16
    frame = ((lit(0, height, width) // 10 + 2)[..., slice(None) if channels else 0] * np.int64(scale)).astype(kind)
    [result] = ENGINES[name]([subject(frame)])
    assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
    assert result.mean() > frame.mean()


def test_sixteen_bits_give_the_same_picture_in_finer_steps():
    eight, sixteen = ENGINES["compact"]([subject(dark()), subject(dark().astype(np.uint16) * 257)])
    assert difference(eight, sixteen / 257).max() < 1.5
    assert len(np.unique(sixteen)) > 1000


def test_a_frame_without_highlights_counts_as_dark_a_little_longer():
    dull = (lit(0, 96, 128) * (68 / lit(0, 96, 128).mean()) * 0.5 + 35).astype(np.uint8).clip(0, 110)
    with_window = cv2.rectangle(dull.copy(), (0, 0), (9, 9), (255,) * 3, -1)
    lifted, same = ENGINES["compact"]([subject(dull), subject(with_window)])
    assert (lifted.mean() > dull.mean() + 15, same) == (True, None)


def test_a_lamp_in_view_does_not_leave_the_scene_dark():
    frame = dark(0, 200, 300)
    plain, with_lamp = ENGINES["compact"](
        [subject(frame), subject(cv2.circle(frame.copy(), (30, 30), 14, (255,) * 3, -1))]
    )
    assert abs(plain[80:].mean() - with_lamp[80:].mean()) < 5


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers((4 * tiles.MARGIN) ** 2, 10**6))
def test_tiles_cover_a_frame_once_within_the_limit(height, width, limit):
    cover = np.zeros((height, width), np.uint8)
    for tile in tiles.tiles(height, width, limit):
        assert cover[tile.read].size <= limit
        assert tile.read[0].start % tiles.ALIGNMENT == tile.read[1].start % tiles.ALIGNMENT == 0
        cover[tile.read][tile.keep] += 1
        assert cover[tile.write].all()
    assert (cover == 1).all()


@pytest.mark.parametrize("name", ["compact", "two-stage", "resem"])
def test_tiles_leave_no_seams(name):
    frame = subject((dark(0, 403, 1617) * np.linspace(0.2, 1.5, 1617)[:, None]).astype(np.uint8))
    (small := engine(name)).max_pixels = (4 * find_model(name).network().margin) ** 2
    assert difference(small([frame])[0], ENGINES[name]([frame])[0]).max() <= 1


def test_a_batch_of_mixed_shapes_equals_its_frames_alone():
    batch = [subject(frame) for frame in (dark(0), dark(1, 30, 30), lit(), dark(2), dark(3)[..., 0].copy())]
    for frame, result in zip(batch, ENGINES["compact"](batch), strict=True):
        [alone] = ENGINES["compact"]([frame])
        assert result is alone is None or difference(result, alone).max() <= 1


class SmallMemory(ToneMap):
    def __init__(self, pixels):
        super().__init__()
        self.pixels, self.shapes = pixels, []

    def forward(self, frames, exposure):
        if frames[..., 0].numel() > self.pixels:
            raise torch.OutOfMemoryError
        self.shapes.append(frames.shape[:3])
        return super().forward(frames, exposure)


@pytest.mark.parametrize(("memory", "batch", "tiled"), [(10**6, 8, False), (200_000, 2, False), (50_000, 1, True)])
def test_running_out_of_memory_shrinks_the_batch_then_tiles(memory, batch, tiled):
    frames, model = [subject(dark(seed, 300, 300)) for seed in range(8)], SmallMemory(memory)
    results = TorchEngine(model, "cpu", threads=1, frames=8)(frames)
    assert (model.shapes[0][0], model.shapes[0][1] < 300) == (batch, tiled)
    assert difference(np.stack(results), np.stack(ENGINES["tone-map"](frames))).max() <= 1


def test_no_memory_at_all_is_an_error_not_a_loop():
    with pytest.raises(TapetumError, match="out of memory"):
        TorchEngine(SmallMemory(0), "cpu", threads=1, frames=1)([subject(dark(0, 300, 300))])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("frames", [1, 10**6], ids=["eager", "compiled"])
def test_cuda_agrees_with_the_cpu(frames):
    batch = [subject(dark(seed, 203, 301)) for seed in range(4)] + [subject(dark()[..., 0].astype(np.uint16) * 257)]
    results = find_model("compact").load("cuda", threads=1, frames=frames)(batch)
    for result, expected in zip(results, ENGINES["compact"](batch), strict=True):
        assert difference(result, expected).mean() < np.iinfo(result.dtype).max / 255


@pytest.mark.parametrize("size", [(24, 32), (48, 64), (7, 9)])
def test_tiny_frames_go_in_batches_whose_company_changes_no_bit(size):
    frames = [subject(dark(seed, *size).astype(np.uint16) * 257) for seed in range(40)]
    treat = engine()
    assert all(np.array_equal(treat([frame])[0], one) for frame, one in zip(frames, treat(frames), strict=True))
