import os
import re
import subprocess
from html.parser import HTMLParser

import pytest

from tapetum.catalog import queries
from tapetum.catalog.findings import FindingsQuery
from tapetum.catalog.store import Store
from tapetum.catalog.tables import Catalog
from tapetum.flows import enhance, report
from tapetum.ops.report import page
from tapetum.ops.report.verdict import LogFigures, SlamFigures, judge
from tests.conftest import needs
from tests.pictures import dark_folder, lit, save

SCRIPT = "<script>document.title='owned'<\\script><img src=x onerror=alert(1)>$x^$.bag"
DROP = "'; DROP TABLE logs; --{{ 7 * 7 }}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def in_chromium(file, profile):
    """The document as the browser built it, and what its console said."""
    needs("chromium", "apt-get install chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{part}" for part in quiet)]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", f"--user-data-dir={profile}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run([*command, "--dump-dom", f"file://{file}"], capture_output=True, text=True, timeout=120)
    return Page(done.stdout), re.findall(r"CONSOLE.*", done.stderr)


def test_names_stay_text_in_a_page_that_needs_nothing_else(fleet, tmp_path, tapetum):
    fleet.upload("first.bag")
    fleet.run()
    fleet.upload(SCRIPT, count=6)
    dark_folder(fleet.source.path / DROP, 2)
    (fleet.source / f"{DROP}/<b>.png").write(b"junk")
    (fleet.source / "<h1>.bag").write(b"junk")
    run_id = fleet.run().run_id
    tapetum("report", run_id, "-o", file := tmp_path / "page.html")
    shown, console = in_chromium(file, tmp_path / "profile")
    assert console == []
    assert all(words in shown.text for words in (SCRIPT, f"{DROP}/<b>.png", "<h1>.bag", "1 set aside", "1 rejected"))
    tags = [tag for tag, _ in shown.tags]
    assert ({"script", "b", "link", "a"} & set(tags), tags.count("h1")) == (set(), 1)
    images = [attributes["src"] for tag, attributes in shown.tags if tag == "img"]
    assert {source[:15] for source in images} == {"data:image/jpeg", "data:image/svg+"}
    sections = {attributes.get("id") for _, attributes in shown.tags}
    assert sections >= {"attention", "logs", "pictures", "brightness", "rejects", "stages", "trend", "provenance"}
    assert "Frames a second" in shown.text

    assert {SCRIPT, DROP} < {row["log"] for row in queries.sql("SELECT log FROM logs")}
    summary = page.markdown(FindingsQuery(Catalog(Store.at(None)), queries.show(run_id)).brief(), None)
    assert ("<" in summary, "&#60;h1&#62;.bag" in summary) == (False, True)


def test_any_run_has_a_report_and_no_other_file_is_replaced(tmp_path, refused, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "lit/a.png", lit())
    enhance(tmp_path / "lit", tmp_path / "out", model="tone-map")
    result = report()
    assert (result.summary[-1], report() == result) == ("Enhancement, by log: 1 not needed.", True)
    refused("enhance", tmp_path / "missing", tmp_path / "out")
    assert "no such file or folder" in report().summary[0]
    (tmp_path / "mine.html").write_text("mine")
    assert "is not a report" in refused("report", "latest", "-o", "mine.html")
    assert "no such run" in refused("report", "1999")


@pytest.mark.parametrize(
    ("raw", "enhanced", "features", "verdict"),
    [
        ((0.08, 0.01), (1.0, 0.04), (90, 10), "helped"),
        ((1.0, 0.04), (0.6, 0.01), None, "hurt"),
        ((1.0, 0.04), (1.0, 0.06), (10, 90), "hurt"),
        ((1.0, 0.04), (0.98, 0.041), None, "no clear change"),
        ((0.0, None), (0.05, None), None, "no clear change"),
        ((0.0, None), (0.05, None), (100, 80), "hurt"),
        ((1.0, None), (1.0, None), (10, 90), "helped"),
        (None, None, (1, 4), "no clear change"),
        (None, None, (200, 90), "hurt"),
    ],
)
def test_coverage_outranks_error_and_error_outranks_features(raw, enhanced, features, verdict):
    slam = {"raw": SlamFigures(*raw), "enhanced": SlamFigures(*enhanced)} if raw else {}
    assert judge(LogFigures("log", features=features, slam=slam)).verdict == verdict
