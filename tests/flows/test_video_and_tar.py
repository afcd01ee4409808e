import io
import tarfile
from fractions import Fraction

import av
import numpy as np
import pytest

from tapetum.flows import darken, enhance
from tests.logs import pixels_of
from tests.pictures import contents, dark, dark_folder, decoded, difference, encoded, frames, lit

COUNT = 70
SCENE = (lit(0, 64, 160) * [0.08, 0.12, 0.2]).astype(np.uint8)  # reddish


def write_video(path, codec="libx264", pixels="yuv420p", *, scene=SCENE, sound=False, rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        track = container.add_stream(codec, 25, {"g": "16", "crf": "10", "x265-params": "log-level=none"})
        track.width, track.height, track.pix_fmt = 80, 64, pixels
        track.codec_context.colorspace = 1  # BT.709
        if rotation:
            track.set_display_rotation(rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for index in range(COUNT):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, index : index + 80]), "bgr24")
            frame = frame.reformat(format=pixels, dst_colorspace="ITU709")
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(22000, dtype=np.float32))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            container.mux([*audio.encode(tone), *audio.encode(None)])
    return path


def read_video(path):
    with av.open(str(path)) as container:
        track = container.streams.video[0]
        shown = list(container.decode(track))
        form = track.codec_context.name, track.pix_fmt, track.width, shown[0].colorspace, shown[0].rotation
        return form, [frame.time for frame in shown], np.array([frame.to_ndarray(format="bgr24") for frame in shown])


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.MOV", "libx265", "yuv420p10le"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.mkv", "ffv1", "gray16le"),
    ],
)
def test_a_video_comes_back_in_its_own_form_wherever_it_is_cut(name, codec, pixels, tmp_path):
    source = write_video(tmp_path / name, codec, pixels)
    assert enhance(source, tmp_path / "out").frames.written == COUNT
    enhance(source, tmp_path / "cut", shard_frames=1)
    enhance(source, tmp_path / "stills", layout="folder")
    (form, times, _), (new_form, new_times, result) = read_video(source), read_video(tmp_path / "out" / name)
    assert (new_form, new_times) == (form, times)
    assert np.array_equal(result, read_video(tmp_path / "cut" / name)[2])
    stills = np.array([decoded(data) for _, data in sorted(contents(tmp_path / "stills").items())])
    if "gray" in pixels:
        assert np.array_equal(np.array(pixels_of(tmp_path / "out", "video")), stills)
    else:
        assert result[..., 2].mean() > result[..., 0].mean() + 20 > 60
        assert difference(result, stills / (257 if "10" in pixels else 1)).mean() < 4


def test_sound_and_rotation_survive(tmp_path):
    source = write_video(tmp_path / "a.mp4", sound=True, rotation=90)
    enhance(source, out := tmp_path / "b.mp4", model="clahe")
    sounds = []
    for path in (source, out):
        with av.open(str(path)) as container:
            sounds.append([bytes(packet) for packet in container.demux(audio=0)])
    assert sounds[0] == sounds[1]
    assert read_video(out)[0][-1] == 90


def test_a_lit_video_is_copied_and_darkening_it_is_lossless(tmp_path):
    source = write_video(tmp_path / "a.mp4", scene=lit(0, 64, 160))
    enhance(source, tmp_path / "b.mp4", model="clahe")
    assert (tmp_path / "b.mp4").read_bytes() == source.read_bytes()
    darken(source, tmp_path / "dim", exposure="1/100")
    darken(source, tmp_path / "stills", exposure="1/100", layout="folder")
    stills = [decoded(data) for _, data in sorted(contents(tmp_path / "stills").items())]
    assert np.array_equal(read_video(tmp_path / "dim/a.mkv")[2], stills)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_a_video_cut_short_is_partial(name, options, tmp_path):
    source = write_video(tmp_path / name, **options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 3 // 4])
    result = enhance(source, tmp_path / "out", model="clahe")
    assert (result.status, "cut short" in result.damage[0]) == ("partial", True)
    assert 20 < result.frames.written == len(read_video(tmp_path / "out" / name)[1]) < COUNT


def test_a_video_without_its_index_says_so(tmp_path, refused):
    source = write_video(tmp_path / "a.mp4")
    source.write_bytes(source.read_bytes()[:5000])
    assert "cut off before its index" in refused("enhance", source, tmp_path / "out")


MEMBERS = {
    "./0.jpg": encoded(dark(0), ".jpg"),
    "./0.json": b'{"robot": "spot"}',
    "0.depth.png": encoded(dark(1)),
    "é/" + "long" * 40 + ".png": encoded(dark(2)),
    "../up.png": encoded(dark(3)),
    "._0.jpg": b"resource fork",
    "bad.png": b"junk",
}


def write_tar(path):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in MEMBERS.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            member.mtime, member.uname = 1234, "robot"
            archive.addfile(member, io.BytesIO(data))
    return path


def read_tar(path):
    with tarfile.open(path, "r|*") as archive:
        return {(m.name, m.mtime, m.uname): archive.extractfile(m).read() for m in archive}


@pytest.mark.parametrize("name", ["shard.tar", "shard.tar.gz"])
def test_a_tar_keeps_its_members_in_order(name, tmp_path, tapetum):
    source, out = write_tar(tmp_path / name), tmp_path / "out" / name
    result = tapetum("enhance", source, out, "--shard-frames", 1, "--json", code=3).json
    assert (result["frames"], result["copied"]) == (frames(4, written=3, rejected=1), 1)
    before, after = read_tar(source), read_tar(out)
    assert list(before) == list(after)
    assert [before[key] != after[key] for key in before] == [True, False, False, True, True, False, False]
    assert decoded(after["./0.jpg", 1234, "robot"]).mean() > 80
    darken(source, tmp_path / "dim", exposure=0.5)
    assert next(iter(read_tar(tmp_path / "dim" / name)))[0] == "./0.png"
    enhance(source, tmp_path / "out2/files", layout="folder")
    assert all(file.startswith("files/") for file in contents(tmp_path / "out2"))


@pytest.mark.parametrize("lost", [1, 512, 4000])
def test_a_tar_cut_short_is_partial(lost, tmp_path):
    source = write_tar(tmp_path / "shard.tar")
    with tarfile.open(source) as archive:
        cut = archive.getmember("._0.jpg").offset - lost + 1
    source.write_bytes(source.read_bytes()[:cut])
    result = enhance(source, tmp_path / "out.tar", model="clahe")
    assert (result.status, result.frames.written) == ("partial", 3 if lost == 1 else 2)
    assert len(read_tar(tmp_path / "out.tar")) == result.frames.written + 2


def test_a_folder_becomes_tar_shards_of_the_same_files(tmp_path):
    source = dark_folder(tmp_path / "in", 3)
    enhance(source, tmp_path / "files")
    enhance(source, tmp_path / "tar", layout="tar")
    members = {name: data for (name, _, _), data in read_tar(tmp_path / "tar/shard-000000.tar").items()}
    assert members == contents(tmp_path / "files")


def test_a_depth_video_is_copied(tmp_path):
    source = write_video(tmp_path / "depth.mkv", "ffv1", "gray16le")
    assert enhance(source, tmp_path / "out").copied == COUNT
    assert (tmp_path / "out/depth.mkv").read_bytes() == source.read_bytes()


def test_video_and_tar_on_s3_equal_local(s3, tmp_path):
    (source := tmp_path / "in").mkdir()
    for file in (
        write_video(source / "a.mp4", sound=True),
        write_tar(source / "b.tar"),
        write_tar(source / "c.tar.gz"),
    ):
        (s3 / "in" / file.name).write(file.read_bytes())
    enhance(s3 / "in", s3 / "out", model="clahe")
    enhance(source, tmp_path / "out", model="clahe")
    assert contents(s3 / "out") == contents(tmp_path / "out")
