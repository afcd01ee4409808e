"""An inspection in words."""

from collections.abc import Iterator

from ..flows.inspecting import Inspection
from ..ops.sources.inspection import RecordingReport, StreamReport
from .printing import printable

_SHOWN = 5


def _stream(stream: StreamReport) -> Iterator[str]:
    sizes = ", ".join(f"{width}×{height}" for width, height in stream.sizes[:_SHOWN]) + ", …" * (
        len(stream.sizes) > _SHOWN
    )
    role = "camera" if stream.camera else "never changed"
    yield f"  {stream.name} ({role}): {stream.frames} frames, {', '.join(stream.encodings)} {sizes}"
    if (clock := stream.clock) and stream.frames > 1:
        rate = f"{clock.rate_hz:.1f} Hz" if clock.rate_hz else "a clock that stands still"
        gaps = f"{clock.gaps} gaps" + f" (longest {clock.longest_gap_s:.3f} s)" * bool(clock.gaps)
        disorder = f"{clock.reversals} reversals, {clock.repeats} repeats"
        yield f"    time         {clock.seconds:.2f} s at {rate}; {gaps}, {disorder}"
    if clock and clock.skew_s is not None:
        yield f"    clock skew   recorded {clock.skew_s:.3f} s after capture, drifting by {clock.drift_s:.3f} s"
    if light := stream.brightness:
        spread = f"{light.median:.3f} ({light.least:.3f} to {light.most:.3f})"
        yield f"    brightness   {spread}; {light.dark_share:.0%} of {stream.sampled} sampled frames are dark"
    if lens := stream.calibration:
        distortion = f", {lens.model} {' '.join(f'{value:.4g}' for value in lens.distortion)}" * bool(lens.distortion)
        baseline = f", baseline {lens.baseline:.4g} m" * bool(lens.baseline)
        yield f"    calibration  fx {lens.fx:g}, fy {lens.fy:g}, cx {lens.cx:g}, cy {lens.cy:g}{distortion}{baseline}"
    elif stream.camera and clock:
        yield "    calibration  none"
    for name, reason in list(stream.bad_frames.items())[:_SHOWN]:
        yield f"    bad frame    {name}: {reason}"
    if len(stream.bad_frames) > _SHOWN:
        yield f"    bad frames   {len(stream.bad_frames)} in all; --json lists them"


def _recording(recording: RecordingReport) -> Iterator[str]:
    yield f"{recording.name}: {recording.kind}, {recording.bytes / 1e6:.1f} MB" + ", no images" * (
        not recording.streams
    )
    for stream in recording.streams:
        yield from _stream(stream)
    for path in recording.trajectories:
        yield f"  {path.name} (trajectory): {path.poses} poses, {path.seconds:.1f} s, {path.metres:.2f} m"
    if recording.other_topics:
        yield "  other topics: " + ", ".join(f"{topic} ({count})" for topic, count in recording.other_topics.items())
    for damage in recording.damage:
        yield f"  damage: {damage}"


def describe(inspection: Inspection) -> str:
    return "\n\n".join("\n".join(map(printable, _recording(recording))) for recording in inspection.recordings)
