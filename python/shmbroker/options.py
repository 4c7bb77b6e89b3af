"""The values that options take. Each enumerator equals its name, so a plain string does as well."""

from collections import namedtuple
from enum import Enum


class Pattern(str, Enum):
    """Who gets a message: one receiver, all of them, or one that replies."""

    queue = "queue"
    broadcast = "broadcast"
    request = "request"


class Link(str, Enum):
    """How a receiver that sleeps is woken."""

    zeromq = "zeromq"
    ring = "ring"


class Framing(str, Enum):
    """Which handles a receiver gets over its ZeroMQ socket."""

    to_wake = "to_wake"
    every_handle = "every_handle"


class Transport(str, Enum):
    """How a channel travels."""

    shmem = "shmem"
    zeromq = "zeromq"
    nanomsg = "nanomsg"
    ofi = "ofi"


class Wait(str, Enum):
    """Whether a call that waits spins or sleeps."""

    spin = "spin"
    block = "block"
    adaptive = "adaptive"


class HugePages(str, Enum):
    """Where pages of 2 MiB come from."""

    none = "none"
    any = "any"
    pool = "pool"
    transparent = "transparent"


#: What `on_map` and `on_unmap` are told: where this process has a segment or a region.
MemoryRange = namedtuple("MemoryRange", "address size is_writable is_region name")
#: What Region.message was given.
Block = namedtuple("Block", "offset size hint")
