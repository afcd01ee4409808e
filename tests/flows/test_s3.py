from tapetum.catalog import queries
from tapetum.flows import enhance
from tests.pictures import contents, dark, dark_folder, encoded, frames, lit, save
from tests.services import SECRET, run_tapetum


def test_s3_to_s3_on_ray_with_the_store_on_s3_equals_local(s3, tmp_path, tapetum):
    dark_folder(s3 / "in put", 6)
    enhance(dark_folder(tmp_path / "in", 6), tmp_path / "out")
    command = ("enhance", s3 / "in put", s3 / "out", "--store", s3 / "store", "--json")
    done = run_tapetum(*command, "--executor", "ray", "--shard-frames", 2)
    assert contents(s3 / "out") == contents(tmp_path / "out")

    (s3 / "out/0001.png").delete()
    save(s3 / "in put/0002.png", dark(50))
    assert tapetum(*command).json["frames"] == frames(6, written=2, reused=4)
    assert [run["executor"] for run in queries.ls(store=s3 / "store")["runs"]] == ["local", "ray"]
    assert queries.lineage(str(s3 / "out/0000.png"), store=s3 / "store")[0]["input"] == str(s3 / "in put/0000.png")
    assert SECRET not in done.stdout + done.stderr + str(queries.sql("SELECT * FROM runs", store=s3 / "store"))

    save(s3 / "out/0003.png", lit())
    assert "was edited" in tapetum(*command, code=2).err


def test_listings_go_past_a_thousand_keys(s3, threads):
    data = encoded(dark(0, 8, 8))
    list(threads.wait(lambda index: (s3 / f"in/{index}.png").write(data), range(1050)))
    assert enhance(s3 / "in", s3 / "out", model="clahe").frames.written == 1050
    assert enhance(s3 / "in", s3 / "out", model="clahe").frames.reused == 1050


def test_what_is_wrong_with_s3_is_named(s3, tmp_path, refused, monkeypatch):
    source = dark_folder(tmp_path / "in", 1)
    assert "no such file or folder" in refused("enhance", s3 / "missing", tmp_path / "out")
    assert "no bucket absent" in refused("enhance", "s3://absent/in", tmp_path / "out")
    assert "no bucket absent" in refused("enhance", source, "s3://absent/out")
    assert "no bucket absent" in refused("enhance", source, tmp_path / "out", "--store", "s3://absent/store")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    line = refused("enhance", source, s3 / "out")
    assert "check the credentials" in line
    assert "wrong-secret" not in line
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert "out of reach" in refused("enhance", source, s3 / "out", code=1)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no AWS credentials" in refused("enhance", source, s3 / "out")
