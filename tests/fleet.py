"""A schedule over a folder of small bags."""

import json

from tapetum.flows import reprocess
from tapetum.ops.storage import locate
from tests import logs
from tests.pictures import contents, dark

CAMERA = "/camera/image_raw"


def bag_bytes(scratch, seed, count=4, **size):
    frames = (dark(100 * seed + index, **size) for index in range(count))
    entries = [logs.image(CAMERA, logs.START + n * logs.TICK, frame, "bgr8") for n, frame in enumerate(frames)]
    data = (path := logs.write_log(scratch, "bag", entries, name="scratch")).read_bytes()
    path.unlink()
    return data


class Fleet:
    """Its file is in `folder`; its logs and results are there too, or at `home`."""

    def __init__(self, folder, home=None):
        self.folder, self.file, home = folder, folder / "fleet.toml", home or locate(folder)
        self.source, self.output = home / "logs", home / "results"
        self.configure()

    def configure(self, tables='[enhance]\nmodel = "clahe"', top="", run='executor = "local"\nsettle_minutes = 0'):
        places = f"source = {json.dumps(str(self.source))}\noutput = {json.dumps(str(self.output))}"
        self.file.write_text(f"{places}\n{top}\n{tables}\n[run]\n{run}\n")

    def upload(self, name, seed=0, count=4, **size):
        (self.source / name).write(data := bag_bytes(self.folder, seed, count, **size))
        return data

    def run(self, **options):
        return reprocess(self.file, prefect=False, **options)

    @property
    def pointer(self):
        return json.loads((self.output / "current.json").read())

    @property
    def enhanced(self):
        return self.output / self.pointer["enhanced"]

    def results(self):
        return contents(self.enhanced)


def done(result):
    return sorted((one.log, one.stage, one.status) for one in result.outcomes)
