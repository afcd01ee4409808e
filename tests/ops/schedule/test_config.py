import pytest

from tapetum.ops.errors import InputError
from tapetum.ops.schedule.config import Config
from tapetum.ops.storage import locate

PLACES = 'source = "logs"\noutput = "s3://results/night"\n'


@pytest.fixture
def read(tmp_path):
    def call(text):
        (tmp_path / "night.toml").write_bytes(text.encode())
        return Config.read(locate(tmp_path / "night.toml"))

    return call


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('shedule = "0 3 * * *"\n[enhance]', "unknown key shedule; the nearest is schedule"),
        ("[enhanse]", "unknown key enhanse; the nearest is enhance"),
        ('[index]\ndescripter = "x"', "unknown key index.descripter; the nearest is descriptor"),
        ('[enhance]\nschedule = "0 3 * * *"', "unknown key enhance.schedule; it belongs above the first table"),
        ("workers = 2\n[enhance]", "unknown key workers; it belongs under [run]"),
        ('[enhance]\ntemporal = "of"', "enhance.temporal: 'of' is unknown; the nearest of auto, on, off is off"),
        ('[enhance]\n[run]\nworkers = "many"', "run.workers: 'many' is of the wrong type; give a whole number"),
        ("[enhance]\n[run]\nworkers = true", "run.workers: 'true' is of the wrong type; give a whole number"),
        ("[enhance]\n[run]\nworkers = 0", "run.workers: 0 is out of range; give 1 or more"),
        ('[enhance]\nmodel = ""', "enhance.model: string should have at least 1 character"),
        ("[index]\nthin = 3", "index.thin: 3 is of the wrong type; give true or false"),
        ("enhance = true", "enhance: True is of the wrong type; give a table"),
        ("topics = [1]\n[enhance]", "topics.1: 1 is of the wrong type; give text in quotes"),
        ('schedule = "nightly"\n[enhance]', "schedule: 'nightly' is not a cron line"),
        ('schedule = "0 0 31 2 *"\n[enhance]', "is not a cron line"),
        ('timezone = "Europe/Pari"\n[enhance]', "the nearest is Europe/Paris"),
        ('[slam]\nvariants = ["enhanced"]', "needs an [enhance] table"),
        ("", "there is nothing to do"),
        ("[enhance", "not TOML"),
    ],
)
def test_a_fault_is_named_with_the_nearest_right_thing(read, text, words):
    with pytest.raises(InputError, match=r"night\.toml") as caught:
        read(PLACES + text)
    assert words in str(caught.value)


def test_relative_paths_in_a_file_on_s3_may_lead_up(s3):
    (file := s3 / "settings/night.toml").write(b'source = "../logs"\noutput = "./out/"\n[enhance]')
    config = Config.read(file)
    assert (config.source, config.output) == (f"{s3}/logs", f"{s3}/settings/out")


def test_a_file_as_people_type_it_means_the_same(read, tmp_path):
    clean = read(PLACES + 'topics = ["/a", "/b"]\ntimezone = "Asia/Tokyo"\n[enhance]\nmodel = "w/a.safetensors"\n')
    typed = 'topics = "/a, /b"\ntimezone = "asia/tokyo"\n\n[enhance]\ntemporal = "AUTO"\nmodel = "./w/a.safetensors"'
    assert read(f"\ufeff# Night\n{PLACES}{typed}".replace("\n", "\r\n")) == clean
    assert (clean.name, clean.source, clean.output) == ("night", str(tmp_path / "logs"), "s3://results/night")
    assert clean.enhance.model == str(tmp_path / "w/a.safetensors")
