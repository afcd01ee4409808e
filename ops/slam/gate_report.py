"""A gate's result as JUnit XML and as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from ..errors import InputError
from ..markup import legal, markdown_text
from ..storage import Location
from .verdict import Verdict

JUNIT, SUMMARY = "junit.xml", "summary.md"
PLOT_MARK = b"Tapetum"
_MARKS = {JUNIT: b'name="tapetum.slam"', SUMMARY: b"# SLAM gate: "}


def _is_ours(file: Location) -> bool:
    return _MARKS.get(file.name, PLOT_MARK) in file.read(0, 512)


def check_replaceable(folder: Location, names: Iterable[str]) -> None:
    """Refuses if any of these files is there, and is not from an earlier report."""
    for file in (folder / name for name in names):
        if (entry := file.stat()) and entry.size and not _is_ours(file):
            raise InputError(f"{file}: not from an earlier report, and would be replaced; move it, or change --report")


@dataclass(frozen=True)
class CaseVerdict:
    """The gate's verdict on one variant of one sequence."""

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


def junit(cases: Sequence[CaseVerdict], broken: str | None = None) -> bytes:
    """A regression is a failure. An inconclusive case, or a broken set-up, is an error: neither may look green."""
    suite = ElementTree.Element("testsuite", name="tapetum.slam")
    for case in cases:
        names = {"classname": legal(case.sequence), "name": legal(case.variant), "time": f"{case.seconds:.1f}"}
        element = ElementTree.SubElement(suite, "testcase", names)
        if case.verdict != "pass":
            tag = "failure" if case.verdict == "regression" else "error"
            ElementTree.SubElement(element, tag, type=case.verdict, message=legal(case.reason))
        ElementTree.SubElement(element, "system-out").text = legal(case.reason)
    if broken:
        element = ElementTree.SubElement(suite, "testcase", classname="tapetum", name="set-up")
        ElementTree.SubElement(element, "error", type="set-up", message=legal(broken))
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(name, str(len(suite.findall(path))))
    (root := ElementTree.Element("testsuites")).append(suite)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def markdown(verdict: str, cases: Sequence[CaseVerdict], remarks: Sequence[str]) -> bytes:
    lines = [f"# SLAM gate: {verdict}", ""]
    if cases:
        lines += ["| Sequence | Variant | Verdict | Trials | Coverage | Baseline | Why |", "|---" * 7 + "|"]
    for case in cases:
        cells = (case.sequence, case.variant, case.verdict, case.repeats, f"{case.coverage:.0%}")
        lines.append(
            f"| {' | '.join(markdown_text(str(c)) for c in (*cells, f'{case.baseline_coverage:.0%}', case.reason))} |"
        )
    return "\n".join([*lines, "", *(f"- {markdown_text(remark)}" for remark in remarks), ""]).encode()
