"""Trajectories and camera mounts from a log's pose, odometry and tf messages."""

import re
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from ...codecs.ros import TRANSFORMS, stamp
from ..geometry import Trajectory
from ..poses import from_matrices, interpolate, tidy, to_matrices

KINDS = {
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
    *TRANSFORMS,
}
_TRUTH = re.compile(r"ground|truth|\bgt\b|_gt|gt_|vicon|mocap|optitrack|vrpn", re.IGNORECASE)


class _Track:
    """The poses of one body, as they are collected."""

    def __init__(self) -> None:
        self.times, self.values, self.body = array("q"), array("d"), ""

    def add(self, message: Any, record_time: int) -> None:
        pose = message.transform if hasattr(message, "transform") else getattr(message.pose, "pose", message.pose)
        at, turn = (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
        self.times.append(stamp(message.header) or record_time)
        self.values.extend((at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w))
        self.body = getattr(message, "child_frame_id", "").strip("/")

    def trajectory(self) -> Trajectory:
        return tidy(np.array(self.times), np.reshape(self.values, (-1, 7)), self.body)


class Motion:
    """Collects a log's poses and transforms."""

    def __init__(self) -> None:
        self._topics: dict[str, _Track] = defaultdict(_Track)
        self._links: dict[str, _Track] = defaultdict(_Track)  # tf, by child
        self._parents: dict[str, str] = {}

    def add(self, topic: str, message: Any, record_time: int) -> None:
        if not hasattr(message, "transforms"):
            self._topics[topic].add(message, record_time)
        for link in getattr(message, "transforms", ()):
            child, parent = link.child_frame_id.strip("/"), link.header.frame_id.strip("/")
            if self._parents.setdefault(child, parent) == parent:
                self._links[child].add(link, record_time)

    def resolve(self, cameras: set[str]) -> tuple[dict[str, Trajectory], dict[str, dict[str, np.ndarray]]]:
        """Trajectories, likeliest ground truth first, and the mounts of each of these coordinate frames."""
        links = {child: path for child, track in self._links.items() if len((path := track.trajectory()).times)}
        fixed = {child for child, path in links.items() if (path.poses == path.poses[0]).all()}
        found = {topic: path for topic, track in self._topics.items() if len((path := track.trajectory()).times)}
        found |= dict(self._from_root(child, links) for child in links.keys() - fixed)
        mounts = {camera: self._mounts(camera, {child: links[child] for child in fixed}) for camera in cameras}

        def rank(name: str) -> tuple[bool, bool, int, str]:
            mounted = any(found[name].body in bodies for bodies in mounts.values())
            return not _TRUTH.search(name), not mounted, -len(found[name].times), name

        return {name: found[name] for name in sorted(found, key=rank)}, mounts

    def _from_root(self, child: str, links: dict[str, Trajectory]) -> tuple[str, Trajectory]:
        """A moving frame's poses in the root of its tree, at its own stamps."""
        times, matrices = links[child].times, to_matrices(links[child].poses)
        seen, parent = {child}, self._parents[child]
        while parent in links and parent not in seen:
            seen.add(parent)
            matrices, parent = to_matrices(interpolate(links[parent], times)) @ matrices, self._parents[parent]
        return f"tf:{parent}:{child}", Trajectory(times, from_matrices(matrices), child)

    def _mounts(self, camera: str, fixed: dict[str, Trajectory]) -> dict[str, np.ndarray]:
        """The camera's pose in every frame that is rigidly joined to it."""
        mounts = {camera: np.eye(4)} if camera else {}
        waiting = list(mounts)
        while waiting:
            here = waiting.pop()
            for child, link in fixed.items():
                other = {child: self._parents[child], self._parents[child]: child}.get(here)
                if other is not None and other not in mounts:
                    [to_parent] = to_matrices(link.poses[:1])
                    mounts[other] = (to_parent if here == child else np.linalg.inv(to_parent)) @ mounts[here]
                    waiting.append(other)
        return mounts
