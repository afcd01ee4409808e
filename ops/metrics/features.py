"""How well local features survive: the first paper's SIFT matching (its Table IV), and ORB as ORB-SLAM finds it."""

from typing import Any, NamedTuple

import cv2
import numpy as np

_SIFT_RATIO, _ORB_RATIO = 0.3, 0.8
_NEAR = 3.0  # pixels


class Features(NamedTuple):
    points: np.ndarray  # (N, 2)
    descriptors: np.ndarray


def _detect(detector: Any, frame: np.ndarray) -> Features:
    grey = frame if frame.shape[2] == 1 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    grey = cv2.convertScaleAbs(grey, alpha=1 if frame.dtype == np.uint8 else 255)
    points, descriptors = detector.detectAndCompute(grey, None) if min(grey.shape[:2]) >= 16 else ((), None)
    return Features(np.array([point.pt for point in points], np.float32).reshape(-1, 2), descriptors)  # pyright: ignore


def sift(frame: np.ndarray) -> Features:
    """Of a (H, W, 1 or 3) frame: float32 in 0–1, or of 8 bits."""
    return _detect(cv2.SIFT.create(), frame)


def orb(frame: np.ndarray) -> Features:
    return _detect(cv2.ORB.create(1000, 1.2, 8, fastThreshold=20), frame)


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
    here, there = _matched(first, second, cv2.NORM_HAMMING, _ORB_RATIO)
    inliers = cv2.findFundamentalMat(here, there, cv2.FM_RANSAC, _NEAR)[1] if len(here) >= 15 else None
    return 0 if inliers is None else int(inliers.sum())


def repeated(features: Features, reference: Features) -> int:
    """How many of the reference's features are found again at the same spot."""
    if not (len(features.points) and len(reference.points)):
        return 0
    return sum(match.distance <= _NEAR for match in cv2.BFMatcher().match(reference.points, features.points))
