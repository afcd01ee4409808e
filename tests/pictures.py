"""Pictures and folders of them."""

import cv2
import numpy as np

from tapetum.ops.enhance.darken import darken
from tapetum.ops.enhance.exposure import measure
from tapetum.ops.enhance.models import find_model
from tapetum.ops.scenes import draw_warehouse
from tapetum.ops.storage import locate
from tapetum.ops.treatment import Subject


def lit(seed=0, height=48, width=64):
    return draw_warehouse(seed, height, width)


def dark(seed=0, height=48, width=64, fraction=1 / 100):
    return darken(lit(seed, height, width), fraction, np.random.default_rng(seed))


def encoded(pixels, suffix=".png"):
    return cv2.imencode(suffix.lower(), pixels)[1].tobytes()


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def save(path, pixels):
    locate(path).write(encoded(pixels, "." + str(path).rpartition(".")[2]))
    return path


def load(path):
    return decoded(locate(path).read())


def dark_folder(folder, count, **size):
    for index in range(count):
        save(folder / f"{index:04}.png", dark(index, **size))
    return folder


def contents(folder):
    """Every file's bytes, hidden ones included."""
    return {entry.name: (locate(folder) / entry.name).read() for entry in locate(folder).walk(hidden=True)}


def identities(folder):
    return {entry.name: entry for entry in locate(folder).walk(hidden=True)}


def subject(pixels):
    return Subject("frame", pixels, measure(pixels))


def engine(model="compact"):
    return find_model(model).load("cpu", threads=1, frames=1)


def difference(first, second):
    return np.abs(first.astype(int) - second)


def frames(total, written=0, reused=0, rejected=0):
    return {"total": total, "written": written, "reused": reused, "rejected": rejected}


def sequence(folder, pictures, rate=30):
    """A TUM folder of these frames."""
    names = [f"rgb/{number:04}.png" for number in range(len(pictures))]
    for name, pixels in zip(names, pictures, strict=True):
        save(folder / name, pixels)
    (folder / "rgb.txt").write_text("".join(f"{1 + n / rate:.6f} {name}\n" for n, name in enumerate(names)))
    return folder


def frames_of(folder):
    return np.stack([load(file) for file in sorted((folder / "rgb").iterdir())])
