"""How well local features survive: the first paper's SIFT matching (its Table IV), and ORB as ORB-SLAM finds it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

_SIFT_RATIO, _ORB_RATIO = 0.3, 0.8
_NEAR = 3.0  # pixels
_FEWEST = 15  # matches, to fit a motion to
_CELLS = 12, 8  # across and down


class Features(NamedTuple):
    """One frame's keypoints and their descriptors."""

    points: np.ndarray  # (N, 2)
    descriptors: np.ndarray


def grey_bytes(frame: np.ndarray) -> np.ndarray:
    """(H, W) of 8 bits, from (H, W, 1 or 3): float32 in 0–1, or of 8 bits."""
    grey = frame if frame.shape[2] == 1 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    return cv2.convertScaleAbs(grey, alpha=1 if frame.dtype == np.uint8 else 255)


def _features(points: Sequence[cv2.KeyPoint], descriptors: Any) -> Features:
    return Features(np.array([point.pt for point in points], np.float32).reshape(-1, 2), descriptors)


def _detect(detector: Any, frame: np.ndarray) -> Features:
    if min(frame.shape[:2]) < 16:
        return _features((), None)
    return _features(*detector.detectAndCompute(grey_bytes(frame), None))


def sift(frame: np.ndarray) -> Features:
    return _detect(cv2.SIFT.create(), frame)


def orb(frame: np.ndarray) -> Features:
    return _detect(cv2.ORB.create(1000, 1.2, 8, fastThreshold=20), frame)


def spread_orb(grey: np.ndarray) -> Features:
    """1,000 features spread over a grid, down to faint ones, as ORB-SLAM takes them from an 8-bit grey frame.

    Each cell gets its share however poor its corners are, so amplified noise takes the place of good features.
    """
    detector = cv2.ORB.create(8000, fastThreshold=7)
    points = sorted(detector.detect(grey) if min(grey.shape) >= 16 else (), key=lambda point: -point.response)
    taken, ranks = Counter[tuple[int, int]](), []
    for point in points:
        cell = int(point.pt[0] * _CELLS[0] / grey.shape[1]), int(point.pt[1] * _CELLS[1] / grey.shape[0])
        ranks.append(taken[cell])
        taken[cell] += 1
    chosen = [points[number] for number in np.argsort(ranks, kind="stable")[:1000]]
    return _features(*(detector.compute(grey, chosen) if chosen else ((), None)))


def tracked_matches(first: Features, second: Features) -> int:
    """Between two frames' `spread_orb`: close and distinct matches that fit one motion to 1.5 pixels."""
    if min(len(first.points), len(second.points)) < _FEWEST:
        return 0
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first.descriptors, second.descriptors, 2)
    good = [best for best, other in pairs if best.distance < min(64, _ORB_RATIO * other.distance)]
    here, there = first.points[[one.queryIdx for one in good]], second.points[[one.trainIdx for one in good]]
    return _fitting_one_motion(here, there, 1.5, 0.999)


def _fitting_one_motion(here: np.ndarray, there: np.ndarray, pixels: float, confidence: float) -> int:
    inliers = (
        cv2.findFundamentalMat(here, there, cv2.FM_RANSAC, pixels, confidence)[1] if len(here) >= _FEWEST else None
    )
    return 0 if inliers is None else int(inliers.sum())


def _matched(first: Features, second: Features, norm: int, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    usable = len(first.points) and len(second.points) > 1
    pairs = cv2.BFMatcher(norm).knnMatch(first.descriptors, second.descriptors, 2) if usable else ()
    kept = {best.trainIdx: best.queryIdx for best, other in pairs if best.distance < ratio * other.distance}
    return first.points[list(kept.values())], second.points[list(kept)]


def sift_matches(first: Features, second: Features) -> int:
    """Those that pass the ratio test, and RANSAC for one homography."""
    here, there = _matched(first, second, cv2.NORM_L2, _SIFT_RATIO)
    inliers = cv2.findHomography(here, there, cv2.RANSAC, _NEAR)[1] if len(here) >= 4 else None
    return 0 if inliers is None else int(inliers.sum())


def orb_matches(first: Features, second: Features) -> int:
    """Those that agree with one motion of the camera."""
    return _fitting_one_motion(*_matched(first, second, cv2.NORM_HAMMING, _ORB_RATIO), _NEAR, 0.99)


def repeated(features: Features, reference: Features) -> int:
    """How many of the reference's features are found again at the same spot."""
    if not (len(features.points) and len(reference.points)):
        return 0
    return sum(match.distance <= _NEAR for match in cv2.BFMatcher().match(reference.points, features.points))
