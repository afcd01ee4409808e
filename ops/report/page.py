"""A run's findings as one HTML page that needs nothing else, and their summary as Markdown."""

import base64
import json
from importlib import resources

import jinja2

from ..markup import legal, markdown_text
from .findings import Findings

MARK = b'<meta name="generator" content="Tapetum">'
_KINDS = {b"\xff": "jpeg", b"\x89": "png", b"<": "svg+xml"}
_LISTED = 20  # flawed logs, in a summary


def _inlined(data: bytes) -> str:
    return f"data:image/{_KINDS[data[:1]]};base64,{base64.b64encode(data).decode()}"


def html(findings: Findings) -> bytes:
    from . import charts

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: legal(value) if type(value) is str else value,
    )
    environment.filters["inlined"] = _inlined
    template = environment.from_string((resources.files(__package__ or "") / "page.html").read_text("utf-8"))
    stages = {name[8:]: seconds for name, seconds in findings.metrics.items() if name.startswith("seconds.")}
    return template.render(
        found=findings,
        run=findings.run,
        logs=list(zip(findings.logs, findings.helps, strict=True)),
        seconds=stages.pop("total", None),
        stages=sorted(stages.items(), key=lambda pair: -pair[1]),
        brightness={log: charts.brightness(samples) for log, samples in findings.brightness.items()},
        trends=charts.trends(findings.trend),
        settings=json.dumps(findings.run["settings"], indent=2, ensure_ascii=False).splitlines(),
    ).encode()


def markdown(findings: Findings, page: str | None) -> str:
    run = findings.run
    lines = [*findings.summary(), *(f"{log.name} ({log.status}): {log.reason}" for log in findings.flawed[:_LISTED])]
    lines += [f"Report: {page}"] if page else []
    title = f"# tapetum {run['command']} {run['run_id']}: {run['status']}"
    return "\n".join([title, "", *(f"- {markdown_text(line)}" for line in lines), ""])
