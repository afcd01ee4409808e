import sys

import pytest

from tapetum.cli.progress import ProgressBar


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a command"),
        (["enhance", "a"], "required: OUT"),
        (["enhance", "a", "b", "--executor", "spark"], "invalid choice"),
        (["enhance", "a", "b", "--workers", "0"], "give 1 or more"),
        (["enhance", "a", "b", "--max-rejected", "some"], "not a budget"),
        (["catalog"], "required: ACTION"),
    ],
)
def test_wrong_usage_is_one_line(refused, arguments, cause):
    assert cause in refused(*arguments)


def test_json_is_printed_for_errors_too_wherever_the_flag_stands(tapetum, tmp_path):
    assert "no such file" in tapetum("--json", "enhance", tmp_path / "a", tmp_path / "b", code=2).json["error"]


def test_the_progress_bar_shows_rate_and_time_left(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with ProgressBar() as progress:
        progress("frames", 0, 100)
        progress._bar.start_t -= 5
        progress._bar.last_print_t -= 5
        progress("frames", 50, 100)
    assert "50/100 [00:05<00:05" in (shown := capsys.readouterr().err)
    assert "frames/s" in shown


def test_doctor_tries_each_part_and_says_how_to_mend_it(tapetum, tmp_path, monkeypatch):
    checks = {check["name"]: check for check in tapetum("doctor", "--json").json["checks"]}
    assert {checks[name]["status"] for name in ("model", "store", "ray", "prefect", "orbslam3")} == {"ok"}

    (tmp_path / "file").touch()
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    report = tapetum("doctor", "--store", tmp_path / "file/store", code=1).out
    assert "check the path" in report
    assert "check RAY_ADDRESS" in report
