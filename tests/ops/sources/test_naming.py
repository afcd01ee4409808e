import pytest

from tapetum.ops.sources.naming import is_measurement, rig_of


@pytest.mark.parametrize(
    "name",
    [
        "depth/0001.png",
        "seq/Depth/0001.png",
        "frame-000001.depth.png",
        "masks/rgb_0001.png",
        "aachen_gtFine_labelIds.png",
        "disp_noc_0/000000_10.png",
        "/camera/depth/image_rect_raw",
        "/camera/aligned_depth_to_color/image_raw",
        "/device_0/sensor_0/Depth_0/image/data",
        "/zed/depth_registered/image_rect_color",
    ],
)
def test_measurements_are_known_by_name(name):
    assert is_measurement(name)


@pytest.mark.parametrize(
    "name", ["display/1.png", "segway.jpg", "damask.png", "depth_camera/rgb/1.png", "/depth_cam/color/image_raw"]
)
def test_pictures_are_not_mistaken_for_them(name):
    assert not is_measurement(name)


def test_only_stereo_partners_share_a_rig():
    assert rig_of("/stereo/left/image_raw") == rig_of("/stereo/right/image_raw")
    assert rig_of("/cam0/image_raw") == rig_of("/cam1/image_raw") != rig_of("/cam2/image_raw")
    assert rig_of("/camera/infra1/image") == rig_of("/camera/infra2/image") != rig_of("/camera/color/image")
    assert rig_of("/front/left/image") != rig_of("/rear/left/image")
