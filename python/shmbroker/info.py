"""What a Node reports. The fields are those of shmbroker/node.hpp, and every time is in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClientInfo:
    """A process that has joined a session."""

    id: int
    pid: int
    uid: int
    name: str
    held_messages: int
    held_bytes: int
    oldest_held: float
    leased_bytes: int
    cap_bytes: int | None
    reserve_bytes: int
    kept_bytes: int
    kept_shared_bytes: int
    is_stopped: bool


@dataclass(frozen=True)
class Latency:
    """The time from send to receive."""

    p50: float
    p99: float


@dataclass(frozen=True)
class ChannelInfo:
    """A channel, with its counts."""

    name: str
    pattern: str
    link: str
    capacity: int
    senders: int
    receivers: int
    queued_messages: int
    queued_bytes: int
    lost_messages: int
    redelivered_messages: int
    sent_messages: int
    sent_bytes: int
    received_messages: int
    received_bytes: int
    type: str | None
    discarded_messages: int
    addressed_messages: int
    latency: Latency | None
    oldest_queued: float
    is_stalled: bool
    taps: int
    retain: int
    retained_messages: int
    retained_bytes: int
    expected_senders: int
    last_mark: int | None
    label: str | None


@dataclass(frozen=True)
class EndpointInfo:
    """A sender or a receiver."""

    id: int
    client: int
    channel: str
    is_sender: bool
    messages: int
    bytes: int
    queued_messages: int
    is_lossy: bool
    is_tap: bool
    owed_mark: int | None


@dataclass(frozen=True)
class MemoryInfo:
    """A segment or a region."""

    is_region: bool
    name: str
    size_bytes: int
    used_bytes: int
    buffers: int
    creator: int | None
    is_prepared: bool
    is_prefaulted: bool
    is_locked: bool
    huge_pages: str
    numa_node: int | None


@dataclass(frozen=True)
class WaiterInfo:
    """A call that is waiting."""

    client: int
    channel: str
    reason: str
    bytes: int
    duration: float


@dataclass(frozen=True)
class QuotaInfo:
    """One limit, and how much of it is used."""

    uid: int | None
    resource: str
    used: int
    limit: int
    is_individual: bool


@dataclass(frozen=True)
class SessionInfo:
    """A look at a running session. Its counts are exact only while the session is at rest."""

    name: str
    uid: int
    is_persistent: bool
    size_bytes: int
    used_bytes: int
    live_messages: int
    committed_bytes: int
    free_bytes: int
    largest_free_bytes: int
    lost_messages: int
    client_count: int
    discarded_messages: int
    clients: list[ClientInfo]
    channels: list[ChannelInfo]
    waiters: list[WaiterInfo]
    endpoints: list[EndpointInfo]
    segments: list[MemoryInfo]
    regions: list[MemoryInfo]


@dataclass(frozen=True)
class NodeInfo:
    """The daemon."""

    version: str
    keeps_state: bool
    manager: str | None
    store_capacity: int | None
    config_file: str | None
    config_fault: str | None
    quotas: list[QuotaInfo]
