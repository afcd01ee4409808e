"""A gate's result as JUnit XML and as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from .verdict import Verdict


@dataclass(frozen=True)
class Case:
    sequence: str
    variant: str
    verdict: Verdict
    reason: str
    repeats: int
    coverage: float  # medians
    baseline_coverage: float
    change: float | None
    baseline_run: str
    seconds: float


def _legal(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def junit(cases: Sequence[Case], broken: str | None = None) -> bytes:
    """A regression is a failure. An inconclusive case, or a broken set-up, is an error: neither may look green."""
    suite = ElementTree.Element("testsuite", name="tapetum.slam")
    for case in cases:
        names = {"classname": _legal(case.sequence), "name": _legal(case.variant), "time": f"{case.seconds:.1f}"}
        element = ElementTree.SubElement(suite, "testcase", names)
        if case.verdict != "pass":
            tag = "failure" if case.verdict == "regression" else "error"
            ElementTree.SubElement(element, tag, type=case.verdict, message=_legal(case.reason))
        ElementTree.SubElement(element, "system-out").text = _legal(case.reason)
    if broken:
        element = ElementTree.SubElement(suite, "testcase", classname="tapetum", name="set-up")
        ElementTree.SubElement(element, "error", type="set-up", message=_legal(broken))
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(name, str(len(suite.findall(path))))
    (root := ElementTree.Element("testsuites")).append(suite)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _text(words: str) -> str:
    """Markdown reads character references as text, wherever they stand."""
    return re.sub(r"[&<>|`*_\[\]\\~$@#!]", lambda match: f"&#{ord(match[0])};", _legal(words))


def markdown(verdict: str, cases: Sequence[Case], remarks: Sequence[str]) -> bytes:
    lines = [f"# SLAM gate: {verdict}", ""]
    if cases:
        lines += ["| Sequence | Variant | Verdict | Trials | Coverage | Baseline | Why |", "|---" * 7 + "|"]
    for case in cases:
        cells = (case.sequence, case.variant, case.verdict, case.repeats, f"{case.coverage:.0%}")
        lines.append(f"| {' | '.join(_text(str(c)) for c in (*cells, f'{case.baseline_coverage:.0%}', case.reason))} |")
    return "\n".join([*lines, "", *(f"- {_text(remark)}" for remark in remarks), ""]).encode()
