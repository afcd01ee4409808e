"""What an engineer would write without Tapetum, for the features other than enhancing a folder."""

import sys
from pathlib import Path

from .inputs import IMAGE, write_video


def bag(source: str, out: str) -> None:
    from rosbags.rosbag1 import Reader, Writer
    from rosbags.typesys import Stores, get_typestore

    from .contenders import compact, infer

    model, store = compact(), get_typestore(Stores.ROS1_NOETIC)
    with Reader(source) as reader, Writer(out) as writer:
        camera = writer.add_connection("/camera/image_raw", IMAGE, typestore=store)
        for _, time, data in reader.messages():
            image = store.deserialize_ros1(data, IMAGE)
            frame = image.data.reshape(image.height, image.width, 3)[None, ..., ::-1].copy()
            image.data = infer(model, frame)[..., ::-1].ravel()
            writer.write(camera, time, store.serialize_ros1(image, IMAGE))


def video(source: str, out: str) -> None:
    import av

    from .contenders import compact, infer

    model = compact()
    with av.open(source) as reader:
        frames = (infer(model, frame.to_ndarray(format="bgr24")[None])[0] for frame in reader.decode(video=0))
        write_video(Path(out), lambda _: next(frames, None))


def s3(source: str, out: str) -> None:
    import boto3
    import cv2
    import numpy as np

    from .contenders import compact, infer

    model, client, (bucket, prefix) = compact(), boto3.client("s3"), source[5:].split("/", 1)
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/"):
        for item in page["Contents"]:
            data = client.get_object(Bucket=bucket, Key=item["Key"])["Body"].read()
            frame = infer(model, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[None])[0]
            key = f"{out[5:].split('/', 1)[1]}/{Path(item['Key']).name}"
            client.put_object(Bucket=bucket, Key=key, Body=cv2.imencode(Path(key).suffix, frame)[1].tobytes())


def evo(reference: str, estimate: str, repeats: str = "1") -> None:
    """ATE and RPE in one process, where evo's own commands would take one each."""
    from evo.core import metrics, sync
    from evo.tools.file_interface import read_tum_trajectory_file

    for _ in range(int(repeats)):
        truth, found = sync.associate_trajectories(*map(read_tum_trajectory_file, (reference, estimate)))
        found.align(truth)
        for metric in (metrics.APE(), metrics.RPE()):
            metric.process_data((truth, found))


def delta(store: str) -> None:
    """The two tables that `catalog ls` reads, as deltalake's guide reads them."""
    import os

    from deltalake import DeltaTable

    for name in ("runs", "datasets"):
        DeltaTable(f"{store}/catalog/{name}").to_pyarrow_table()
    os._exit(0)  # this way of reading can abort at exit


def listing(*prefixes: str) -> None:
    import boto3

    for bucket, prefix in (address[5:].split("/", 1) for address in prefixes):
        list(boto3.client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
