"""Recall@N and precision-recall, as the place-recognition literature computes them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Retrieval:
    """How well a set of queries was answered."""

    queries: int
    answerable: int  # queries whose place is among the references; recall is over these
    recall: dict[int, float]  # at 1 to 25
    average_precision: float
    recall_at_full_precision: float
    precision_recall: list[dict[str, float]]  # of the first hits, at each threshold of their score


def retrieval(correct: np.ndarray, scores: np.ndarray, answerable: np.ndarray) -> Retrieval:
    """`correct` is (queries, ranks). `scores` are the first hits', NaN where a query has none."""
    count = max(1, int(answerable.sum()))
    recall = np.maximum.accumulate(correct, axis=1).sum(0) / count
    order = np.argsort(-scores)[: np.count_nonzero(~np.isnan(scores))]
    cuts = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # equal scores pass or fail together
    right = np.cumsum(correct[order, 0])[cuts]
    precisions, recalls = right / (cuts + 1), right / count
    curve = zip(scores[order][cuts].tolist(), precisions.tolist(), recalls.tolist(), strict=True)
    return Retrieval(
        queries=len(correct),
        answerable=int(answerable.sum()),
        recall=dict(enumerate(recall.tolist(), 1)),
        average_precision=float((precisions * np.diff(recalls, prepend=0)).sum()),
        recall_at_full_precision=float(recalls[precisions == 1].max(initial=0)),
        precision_recall=[dict(zip(("threshold", "precision", "recall"), point, strict=True)) for point in curve],
    )
