"""SLAM benchmarks' folders, as their documentation lays them out."""

import numpy as np

from tests.pictures import dark, save

SECONDS = [f"1305031229.{100000 + 50000 * index}" for index in range(6)]
NANOSECONDS = [int(text.replace(".", "")) * 1000 for text in SECONDS]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def tum(folder, suffix=".png", picture=dark):
    for index, time in enumerate(SECONDS):
        save(folder / f"rgb/{time}{suffix}", picture(index))
        save(folder / f"depth/{time}.png", np.full((48, 64), 5000 + index, np.uint16))
    for stream, ending in (("rgb", suffix), ("depth", ".png")):
        comments = ["# images", "# file: 'rgbd_dataset_freiburg2_desk.bag'", "# timestamp filename"]
        write(folder / f"{stream}.txt", [*comments, *(f"{time} {stream}/{time}{ending}" for time in SECONDS)])
    write(folder / "groundtruth.txt", [f"{time} {index}.5 0 0 0 0 0.6 0.8" for index, time in enumerate(SECONDS)])
    return folder


def eth3d(folder, suffix=".png", picture=dark):
    tum(folder, suffix, picture)
    for index, time in enumerate(SECONDS):
        save(folder / f"rgb2/{time}{suffix}", picture(index + 10))
    write(folder / "associated.txt", [f"{time} rgb/{time}{suffix} {time} depth/{time}.png" for time in SECONDS])
    write(folder / "calibration.txt", ["726.3 726.4 354.6 186.5"])
    write(folder / "calibration2.txt", ["720 721 350 180"])
    write(folder / "extrinsics_1_2.txt", ["1 0 0 -0.09", "0 1 0 0", "0 0 1 0"])
    return folder


def euroc(folder):
    for camera in range(2):
        sensor = folder / f"mav0/cam{camera}"
        for index, time in enumerate(NANOSECONDS):
            save(sensor / f"data/{time}.png", dark(index + camera)[..., 0])
        write(sensor / "data.csv", ["#timestamp [ns],filename\r", *(f"{time},{time}.png\r" for time in NANOSECONDS)])
        write(
            sensor / "sensor.yaml",
            [
                *("%YAML:1.0", "T_BS:", "  cols: 4", "  rows: 4"),
                f"  data: [0, -1, 0, 0.5,\n    1, 0, 0, {camera / 10},\n    0, 0, 1, 0,\n    0, 0, 0, 1]",
                *("intrinsics: [458.6, 457.3, 367.2, 248.4] #fu, fv, cu, cv", "distortion_model: radial-tangential"),
                "distortion_coefficients: [-0.28, 0.07, 0.0002, 1.7e-05]",
            ],
        )
    rows = [f"{time},{index},0,0,1,0,0,0,9,9,9" for index, time in enumerate(NANOSECONDS)]
    write(folder / "mav0/state_groundtruth_estimate0/data.csv", ["#timestamp, p_RS_R_x [m]", *rows])
    write(folder / "mav0/imu0/data.csv", ["#timestamp", "1,2,3"])
    return folder


def kitti(folder):
    sequence = folder / "sequences/04"
    for camera in range(2):
        for index in range(6):
            save(sequence / f"image_{camera}/{index:06}.png", dark(index + camera)[..., 0])
    write(sequence / "times.txt", [f"{index * 0.1037:e}" for index in range(6)])
    rows = [f"P{camera}: 7.0e+02 0 600 {shift} 0 700 180 0 0 0 1 0" for camera, shift in enumerate([0, -378, 42, -336])]
    write(sequence / "calib.txt", [*rows, "Tr: 1 0 0 0 0 1 0 0 0 0 1 0"])
    (sequence / "velodyne").mkdir()
    (sequence / "velodyne/000000.bin").write_bytes(bytes(range(200)))
    write(folder / "poses/04.txt", [f"1 0 0 0 0 1 0 0 0 0 1 {index}" for index in range(6)])
    return folder
