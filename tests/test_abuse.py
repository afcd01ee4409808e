"""A little of the soak and of the fuzzing. docs/development.md has the commands for the whole of them."""

import subprocess
import sys
from pathlib import Path

from tapetum.ops.storage import locate
from tests.soak import JOBS, soak


def test_jobs_that_meet_faults_end_as_undisturbed_ones_do(tmp_path, s3):
    assert {job for job, _ in soak(tmp_path, [locate(tmp_path / "local"), s3], 6)} == set(JOBS)


def test_mutated_text_files_give_a_result_or_a_clear_error():
    command = [sys.executable, "-m", "tests.fuzz", "1200"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("'result'") == done.stdout.count("'error'") == 4
