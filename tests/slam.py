"""Sequences of the rendered room, and a stand-in program whose every ending can be ordered."""

import sys

import numpy as np

from tapetum.ops.room import camera_pose
from tests import datasets
from tests.pictures import dark, save

PROGRAM = '''
"""Arguments: [VOCABULARY SETTINGS] SEQUENCE OUTPUT-or-ASSOCIATIONS. The file ORDERS says how each run goes."""
import json, os, random, subprocess, sys, time

orders = json.load(open(ORDERS))
order = orders.pop(0) if len(orders) > 1 else orders[0]
json.dump(orders, open(ORDERS, "w"))
rows = [line.split() for line in open(TRUTH)]
rows = rows[: int(len(rows) * order.get("share", 1))][:: order.get("every", 1)]
print(order.get("say", ""), flush=True)
if order.get("child"):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    subprocess.Popen(["sleep", "600"])
    time.sleep(0.6)
if order.get("save", True):
    with open({3: sys.argv[2], 4: "KeyFrameTrajectory.txt", 5: "CameraTrajectory.txt"}[len(sys.argv)], "w") as out:
        for index, (stamp, x, *rest) in enumerate(rows):
            error = (-1) ** index * order.get("error", 0.01) * random.uniform(0.99, 1.01)
            print(stamp, float(x) + error, *rest, file=out)
    print("trajectory saved!", flush=True)
if order.get("hang"):
    time.sleep(600)
if order.get("crash"):
    os.kill(os.getpid(), 11)
'''


def small_sequence(folder, count=40):
    """Tiny frames that no engine could track, with a real path."""
    times = [f"{1000 + index / 10:.6f}" for index in range(count)]
    for stream, pixels in (("rgb", dark(0, 16, 16)), ("depth", np.full((16, 16), 5000, np.uint16))):
        for time in times:
            save(folder / f"{stream}/{time}.png", pixels)
        datasets.write(folder / f"{stream}.txt", [f"{time} {stream}/{time}.png" for time in times])
    datasets.write(
        folder / "groundtruth.txt", [f"{t} {' '.join(map(str, camera_pose(float(t) - 999)))}" for t in times]
    )
    datasets.write(folder / "calibration.txt", ["10 10 8 8"])
    return folder


def stand_in(path, sequence, orders):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"#!{sys.executable} -S\nORDERS, TRUTH = {str(orders)!r}, {str(sequence / 'groundtruth.txt')!r}{PROGRAM}"
    )
    path.chmod(0o755)
    return path
