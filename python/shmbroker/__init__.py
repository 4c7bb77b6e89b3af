"""Zero-copy messaging between the processes of a node, through shared memory.

with shmbroker.Session("daq") as session:
    out, frames = session.sender("frames"), session.receiver("frames")
    out.send(b"hello")
    print(bytes(frames.receive()))
"""

from typing import TYPE_CHECKING

from ._native import Message, format_size, parse_size
from ._native import version as __version__
from .channels import Receiver, Sender
from .errors import (
    BadRecording,
    Closed,
    Conflict,
    CopyWarning,
    Corrupt,
    DaemonLost,
    EndOfStream,
    Error,
    Forked,
    Interrupted,
    InUse,
    InvalidArgument,
    LimitExceeded,
    Mark,
    NoDaemon,
    NotFound,
    OutOfMemory,
    PeerLost,
    PermissionDenied,
    ProtocolError,
    Purged,
    ReadOnly,
    SystemFailure,
    Timeout,
    TooLarge,
    Unavailable,
    Unreachable,
    VersionMismatch,
)
from .options import Block, Framing, HugePages, Link, MemoryRange, Pattern, Transport, Wait
from .session import Node, Region, Session

if TYPE_CHECKING:
    from .poller import Poller
    from .queues import Queue
    from .recording import Recording
else:

    def __getattr__(name: str) -> object:
        """These are imported at their first use, since what they import takes longer than all the rest."""
        module = {"Poller": "poller", "Queue": "queues", "Recording": "recording"}.get(name)
        if module is None:
            raise AttributeError(f"module 'shmbroker' has no attribute {name!r}")
        return getattr(__import__(f"shmbroker.{module}", fromlist=[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "BadRecording",
    "Block",
    "Closed",
    "Conflict",
    "CopyWarning",
    "Corrupt",
    "DaemonLost",
    "EndOfStream",
    "Error",
    "Forked",
    "Framing",
    "HugePages",
    "InUse",
    "Interrupted",
    "InvalidArgument",
    "LimitExceeded",
    "Link",
    "Mark",
    "MemoryRange",
    "Message",
    "NoDaemon",
    "Node",
    "NotFound",
    "OutOfMemory",
    "Pattern",
    "PeerLost",
    "PermissionDenied",
    "Poller",
    "ProtocolError",
    "Purged",
    "Queue",
    "ReadOnly",
    "Receiver",
    "Recording",
    "Region",
    "Sender",
    "Session",
    "SystemFailure",
    "Timeout",
    "TooLarge",
    "Transport",
    "Unavailable",
    "Unreachable",
    "VersionMismatch",
    "Wait",
    "__version__",
    "format_size",
    "parse_size",
]
