import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from tapetum.ops.describe import described
from tapetum.ops.describe.adapter import PlainVlad
from tapetum.ops.describe.backbone import REPOSITORY, REVISION, find_backbone
from tapetum.ops.describe.dinov2 import Dinov2
from tapetum.ops.describe.dspformer import DSPFormer
from tapetum.ops.describe.front import enhanced
from tapetum.ops.describe.models import Description, find_descriptor
from tapetum.ops.describe.shrink import shrink
from tapetum.ops.describe.thinning import Thinner, glimpse
from tapetum.ops.describe.vlad import fit_centres, vlad
from tapetum.ops.enhance.models import find_model
from tapetum.ops.errors import InputError
from tapetum.ops.named_weights import read_header
from tests.pictures import dark, lit


@pytest.fixture(scope="module")
def backbone():
    return Dinov2(find_backbone())


@pytest.fixture(scope="module")
def features(backbone):
    return backbone(enhanced([shrink(lit(seed, 224, 392)) for seed in range(2)], None, "cpu"), DSPFormer.layers)


def test_the_backbone_is_the_one_that_transformers_runs(features):
    from transformers import Dinov2Model

    oracle = Dinov2Model.from_pretrained(REPOSITORY, revision=REVISION, attn_implementation="eager")
    rgb = (lit(0, 224, 392)[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        expected = oracle(torch.tensor(rgb).float().permute(2, 0, 1)[None], output_attentions=True)
    assert torch.allclose(features.layers[-1][0], expected.last_hidden_state[0, 1:], atol=5e-3)
    attention = expected.attentions[-1][0, :, 0, 1:]
    assert torch.allclose(features.attention[0], (attention / attention.sum(1, keepdim=True)).mean(0), atol=1e-4)


def test_a_half_precision_backbone_is_accepted_and_another_model_is_not():
    tensors = {name: tensor.half() for name, tensor in safetensors.torch.load(find_backbone()).items()}
    Dinov2(safetensors.torch.save(tensors))
    tensors["layernorm.bias"] += 1
    with pytest.raises(InputError, match="a different model"):
        Dinov2(safetensors.torch.save(tensors))


def test_untrained_dspformer_is_the_vlad_baseline(features):
    plain, untrained = PlainVlad()(features), DSPFormer()(features)
    centres = fit_centres(plain, 32)
    assert torch.allclose(fit_centres(untrained, 32), centres, atol=1e-5)
    patches, rows = plain.vectors[0].numpy(), centres.numpy()
    nearest = np.linalg.norm(patches[:, None] - rows, axis=2).argmin(1)
    offsets = np.array([(patches[nearest == number] - row).sum(0) for number, row in enumerate(rows)])
    offsets /= np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-9)
    for tokens in (plain, untrained):
        assert np.allclose(vlad(tokens, centres)[0].detach(), offsets.ravel() / np.linalg.norm(offsets), atol=1e-4)


@torch.no_grad()
def test_local_features_fit_in_16_kb_and_tell_a_frame_from_another(features):
    model = find_descriptor("dspformer").network()
    local = model.reranker.local(model(features).vectors)
    packed = model.reranker.pack(local, features.attention)
    assert packed.shape == (2, described.BYTES)
    assert described.BYTES <= 16_000
    kept = np.unpackbits(packed[0])[: described.PATCHES].astype(bool)
    assert features.attention[0][kept].min() >= features.attention[0][~kept].max()
    own, other = model.reranker(model.reranker.matches(local[0], packed), torch.zeros(2))
    assert own > other + 1


@torch.no_grad()
def test_resem_finds_a_scene_under_the_read_noise():
    scene, noise = lit(0, 224, 392), np.random.default_rng(0).normal(0, 2, (224, 392, 3))
    frame = shrink(np.rint(scene * 0.02 + noise).clip(0).astype(np.uint8))
    raw, restored = (enhanced([frame], model, "cpu").numpy().ravel() for model in (None, find_model("resem").network()))
    assert np.corrcoef(restored, scene.ravel())[0, 1] > np.corrcoef(raw, scene.ravel())[0, 1] + 0.25


def test_shipped_weights_are_small_and_say_how_they_were_made():
    weights = find_descriptor("dspformer").weights
    assert len(weights) < 5e6
    assert read_header(weights)["training"].keys() >= {"recipe", "steps", "seed", "photographs_sha256"}


@given(
    st.integers(1, 500),
    st.integers(1, 900),
    st.sampled_from([(), (3,)]),
    st.sampled_from([1, 257]),
    st.integers(0, 255),
)
def test_any_frame_shrinks_to_one_shape_at_its_own_level(height, width, channels, scale, level):
    small = shrink(np.full((height, width, *channels), level * scale, np.uint8 if scale == 1 else np.uint16))
    assert (small.shape, small.dtype) == ((224, 392, 3), np.uint16)
    assert np.abs(small.astype(int) - level * 257).max() <= 1


def test_thinning_sees_through_noise_and_notices_slow_drift():
    scene, thinner = lit(0, 240, 400) / 255, Thinner({str(n): (0, n) for n in range(60)})
    rng, kept = np.random.default_rng(0), []
    for number in range(60):
        shift = max(0, number - 30)
        thinner.note(str(number), glimpse(scene[:, shift : shift + 320] * 12 + rng.normal(0, 2, (240, 320, 3))))
        kept += [number] * thinner.keeps(str(number))
    assert kept[0] == 0
    assert kept[1] > 30
    assert 3 <= len(kept) <= 16


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_describes_as_the_cpu_does():
    order = Description(find_descriptor("dspformer"), find_model("resem"), find_backbone(), local_features=True)
    frames = [shrink(lit(0, 224, 392)), shrink(dark(1, 224, 392))]
    cpu, cuda = (order.load(device, threads=1)(frames, queries=True) for device in ("cpu", "cuda"))
    for first, second in zip(cpu, cuda, strict=True):
        assert (first.local.astype(float) * second.local).sum(1).mean() > 0.99
