"""Reading what `shmctl record` has written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

from . import _native
from .errors import BadRecording


@dataclass(frozen=True)
class Entry:
    """A message, or a mark, which has a number and no parts."""

    channel: str
    time_ns: int  #: Of its send, since 1970.
    parts: list[bytes]
    mark: int | None

    @property
    def data(self) -> bytes:
        """All parts, end to end."""
        return b"".join(self.parts)


class Recording:
    """Iterates over the entries of an MCAP file, in their order. It needs no daemon. Raises BadRecording."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        #: The channels so far, each with its recorded "pattern", "type", "retain" and "senders".
        self.channels: dict[str, dict[str, str]] = {}
        #: After the last entry: whether a kill or a full disk has ended the file.
        self.is_cut_off = False
        #: After the last entry: how many messages of each channel the recorder has missed.
        self.missed: dict[str, int] = {}
        self._open().close()

    def __iter__(self) -> Iterator[Entry]:
        reader = self._open()
        try:
            while item := reader.next():
                channel, notes, time_ns, mark, parts = item
                if notes is None:
                    yield Entry(channel, time_ns, parts, mark)
                else:
                    self.channels[channel] = {key.removeprefix("shmbroker."): notes[key] for key in notes}
            self.is_cut_off, missed = reader.ending()
            self.missed = {channel: int(count) for channel, count in missed.items() if count.isdecimal()}
        except BadRecording as error:
            raise BadRecording(f"{self.path!r} {error}") from None
        finally:
            reader.close()

    def _open(self) -> _native.RecordingReader:
        try:
            return _native.RecordingReader(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK))
        except BadRecording as error:
            raise BadRecording(f"{self.path!r} {error}") from None
