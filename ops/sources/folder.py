"""Loose image files: stills, with no order in time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..codecs import image_file
from ..codecs.picture import Picture
from ..frame import Frame
from ..storage import Entry, Location
from ..threads import Threads
from .naming import is_measurement
from .recording import Block, Packet, Stream, Survey

STILLS = {"images": Stream("images"), "measurements": Stream("measurements", camera=False)}


def still(name: str, folder: str = "") -> Frame:
    return Frame(name, "measurements" if is_measurement(f"{folder}/{name}") else "images")


@dataclass(frozen=True)
class FileReader:
    """Each block is one file. A packet's content is the bytes of a frame's file, else None."""

    root: Location

    def read(self, blocks: Sequence[Block], threads: Threads) -> Iterator[Packet]:
        return threads.wait(self._fetch, blocks, None if self.root.remote else threads.cores + 1)

    def _fetch(self, block: Block) -> Packet:
        if not block.frames or block.file.size > image_file.MAX_FILE:
            return Packet(block, next(iter(block.frames), None), None)
        return Packet(block, block.frames[0], (self.root / block.file.name).read() if block.file.size else b"")

    def file_bytes(self, packet: Packet) -> bytes:
        return packet.content

    def decode(self, packet: Packet) -> Picture:
        return image_file.decode(packet.content)


@dataclass
class Folder:
    """A folder of stills as a recording."""

    root: Location
    files: list[Entry]
    name: str = ""
    kind: str = "folder"

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        # The source's own name counts only if it says nothing else: `depth`, but not `depth_camera_tests`.
        folder = self.root.name if self.root.name.isalpha() and self.root.name.lower() == self.root.name else ""
        blocks = [Block(file, (still(file.name, folder),), size=file.size) for file in self.files]
        used = {block.frames[0].stream for block in blocks}
        return Survey(FileReader(self.root), blocks, {name: STILLS[name] for name in STILLS if name in used})


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Folder]:
    images = [file for file in files.values() if image_file.suffix(file.name) in image_file.SUFFIXES]
    return [Folder(root, images)] if images else []
