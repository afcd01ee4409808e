"""Tar shards of stills. A block is one image with its header, or a stretch of anything else."""

import io
import tarfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..codecs import image_file
from ..codecs.picture import Picture
from ..errors import ChangedError, RecordingError
from ..storage import Entry, Location, is_hidden
from ..threads import Threads
from . import FORMATS
from .folder import STILLS, still
from .recording import Block, Packet, Survey
from .spans import UNPACKING_ERRORS, is_packed, open_unpacked, read_spans

_STRETCH = 8 << 20  # bytes
_LONGEST_HEADER = 1 << 20  # bytes of a long name, or of extended attributes
_EXTENDED = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")


class _Header(tarfile.TarInfo):
    """A member's header. tarfile would read an extended one into memory, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in _EXTENDED and self.size > _LONGEST_HEADER:
            raise tarfile.ReadError("a header is too long")
        return super()._proc_member(archive)  # pyright: ignore[reportAttributeAccessIssue]


def split_member(span: memoryview) -> tuple[tarfile.TarInfo, bytes]:
    member = tarfile.TarFile(fileobj=io.BytesIO(span)).next()
    if member is None:
        raise ChangedError("a tar file changed while it was read; run again")
    return member, bytes(span[member.offset_data : member.offset_data + member.size])


@dataclass(frozen=True)
class TarReader:
    """Reads a tar's blocks."""

    root: Location

    def read(self, blocks: Sequence[Block], threads: Threads) -> Iterator[Packet]:
        spans = read_spans(self.root, blocks, threads)
        return (Packet(block, next(iter(block.frames), None), span) for block, span in spans)

    def file_bytes(self, packet: Packet) -> bytes:
        return split_member(packet.content)[1]

    def decode(self, packet: Packet) -> Picture:
        return image_file.decode(self.file_bytes(packet))


@dataclass
class Tar:
    """A tar shard as a recording."""

    root: Location
    name: str
    files: list[Entry]
    kind: str = "tar"

    def _members(self, survey: Survey) -> Iterator[tuple[tarfile.TarInfo, int]]:
        """Each whole member and where it ends."""
        end = 0
        with open_unpacked(self.root / self.name) as stream:
            try:
                archive = tarfile.TarFile(fileobj=stream, tarinfo=_Header)
                while member := archive.next():
                    stream.seek(archive.offset - 1)
                    if not stream.read(1):
                        raise EOFError
                    yield member, (end := archive.offset)
                    archive.members.clear()  # pyright: ignore[reportAttributeAccessIssue]
                # tarfile stops in silence at a bad header. A true end is two blocks of zeros, and it has read one.
                if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise EOFError
            except (tarfile.TarError, *UNPACKING_ERRORS) as error:
                if not end:
                    raise RecordingError(f"{self.root / self.name}: not a readable tar file; check the file") from error
                survey.damage.append(f"{self.name}: cut short or corrupt: nothing can be read from byte {end} on")

    def survey(self, threads: Threads, *, poses: bool = False) -> Survey:
        [file] = self.files
        survey = Survey(TarReader(self.root), [], {}, whole_files=is_packed(self.name))
        seen: Counter[str] = Counter()
        for member, end in self._members(survey):
            name = member.name.encode(errors="replace").decode().removeprefix("./")
            image = image_file.suffix(name) in image_file.SUFFIXES and not is_hidden(name.replace("../", ""))
            if image and member.isreg() and member.size <= image_file.MAX_FILE:
                seen[name] += 1
                frame = still(name if seen[name] == 1 else f"{seen[name]}/{name}")
                survey.streams[frame.stream] = STILLS[frame.stream]
                survey.blocks.append(Block(file, (frame,), member.offset, end, end - member.offset))
            else:
                stretches = ((start, min(end, start + _STRETCH)) for start in range(member.offset, end, _STRETCH))
                survey.blocks += [Block(file, (), start, stop, stop - start) for start, stop in stretches]
        return survey


def find(root: Location, files: dict[str, Entry], *, alone: bool) -> list[Tar]:
    return [Tar(root, name, [file]) for name, file in files.items() if name.lower().endswith(FORMATS["tar"])]
