"""NIQE (Mittal, Soundararajan and Bovik, 2013), step for step as its MATLAB release computes it. Lower is better."""

import io
import zipfile
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import scipy.io
from scipy.special import gamma

from ..errors import InputError
from ..storage import Location

_BLOCK = 96
_SHAPES = np.arange(0.2, 10.001, 0.001)
_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))  # rises with the shape
_HALVING = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # MATLAB's antialiased bicubic, at a half
_NAMES = (("mu_pris_param", "cov_pris_param"), ("mu_prisparam", "cov_prisparam"))  # BasicSR's, and MATLAB's


def _fit(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shape, left scale and right scale of an asymmetric generalised Gaussian, for each block."""
    values = blocks.reshape(len(blocks), -1)
    squares = values * values
    left, right = (np.sqrt((squares * side).sum(1) / side.sum(1)) for side in (values < 0, values > 0))
    skew = left / right
    ratio = np.abs(values).mean(1) ** 2 / squares.mean(1) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = _SHAPES[np.searchsorted((_RATIOS[1:] + _RATIOS[:-1]) / 2, np.nan_to_num(ratio))]
    scale = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return shape, left * scale, right * scale


def _features(luma: np.ndarray, side: int) -> np.ndarray:
    """(blocks, 18)"""

    def local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)

    mean = local_mean(luma)
    # Rounded, or in flat areas the filter's last bits would count as signal.
    normalised = np.round(luma - mean, 9) / (np.sqrt(np.abs(local_mean(luma * luma) - mean * mean)) + 1)
    blocks = normalised.reshape(len(luma) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)
    shape, left, right = _fit(blocks)
    columns = [shape, (left + right) / 2]
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        shape, left, right = _fit(blocks * np.roll(blocks, shift, (1, 2)))
        columns += [shape, (right - left) * gamma(2 / shape) / gamma(1 / shape), left, right]
    return np.stack(columns, axis=1)


@dataclass(frozen=True)
class Niqe:
    """The statistics of pristine images."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def read(cls, file: Location) -> Self:
        remedy = "name BasicSR's niqe_pris_params.npz, or the release's modelparameters.mat"
        if (entry := file.stat()) is None or entry.size > 1 << 20:
            raise InputError(f"{file}: no file of NIQE parameters here; {remedy}")
        stream = io.BytesIO(file.read())
        try:
            arrays = scipy.io.loadmat(stream) if file.name.lower().endswith(".mat") else np.load(stream)
            [(mean, covariance)] = (names for names in _NAMES if names[0] in arrays)
            return cls(arrays[mean].reshape(36), arrays[covariance].reshape(36, 36))
        except (
            ValueError,
            KeyError,
            TypeError,
            OSError,
            EOFError,
            zipfile.BadZipFile,
            scipy.io.matlab.MatReadError,
        ) as error:
            raise InputError(f"{file}: these are not NIQE's parameters; {remedy}") from error

    def __call__(self, frame: np.ndarray) -> float | None:
        """Of a frame in 0–1, on the Y of YCbCr. None if it has fewer than two blocks with any texture."""
        luma = frame[..., 0] * 255.0 if frame.shape[2] == 1 else frame @ np.array([24.966, 128.553, 65.481]) + 16
        rows, columns = (side // _BLOCK * _BLOCK for side in luma.shape)
        if rows * columns < 2 * _BLOCK**2:
            return None
        luma = np.rint(luma[:rows, :columns]).astype(float)
        half = cv2.sepFilter2D(luma, -1, _HALVING, _HALVING, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)[::2, ::2]
        with np.errstate(all="ignore"):
            features = np.hstack([_features(luma, _BLOCK), _features(np.ascontiguousarray(half), _BLOCK // 2)])
        if len(whole := features[np.isfinite(features).all(1)]) < 2:
            return None
        offset = self.mean - np.nanmean(features, axis=0)
        return float(np.sqrt(offset @ np.linalg.pinv((self.covariance + np.cov(whole.T)) / 2) @ offset))
