"""The index commands' results in words."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from .printing import fields, table

if TYPE_CHECKING:
    from ..flows.evaluating import Evaluation
    from ..flows.index_upkeep import IndexInfo
    from ..flows.querying import QueryResult


def describe_version(info: "IndexInfo") -> str:
    recall = "" if info.search == "exact" else f", recall@10 {info.recall:.3f}"
    return f"version {info.version}, generation {info.generation}: {info.frames} frames; search: {info.search}{recall}"


def describe_hits(result: "QueryResult") -> str:
    from ..ops.sources.text import seconds

    rows = [
        {
            "query": answer.query if rank == 1 else "",
            "rank": rank,
            "score": f"{hit.score:.3f}",
            "name": hit.name,
            "time": None if hit.time is None else seconds(hit.time),
            "position": hit.pose and " ".join(f"{value:.2f}" for value in hit.pose[:3]),
            "source": hit.source,
        }
        for answer in result.results
        for rank, hit in enumerate(answer.hits, 1)
    ]
    return table(rows, [name for name in rows[0] if any(row[name] for row in rows)] if rows else ())


def describe_evaluation(result: "Evaluation") -> str:
    summary = {name: value for name, value in asdict(result).items() if not isinstance(value, list | dict)}
    return fields(summary | {f"recall@{rank}": result.recall[rank] for rank in (1, 5, 10, 25)})
