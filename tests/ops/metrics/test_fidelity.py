import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tapetum.ops.metrics.fidelity import psnr, ssim
from tests.pictures import dark, lit


def test_scores_match_scikit_image():
    first, second = lit() / 255, (dark() * 4.0).clip(0, 255) / 255
    pair = [torch.from_numpy(image)[None] for image in (first, second)]
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2, "data_range": 1}
    assert psnr(*pair).item() == pytest.approx(peak_signal_noise_ratio(first, second, data_range=1))
    assert ssim(*pair).item() == pytest.approx(structural_similarity(first, second, **options), abs=1e-4)
