"""Waiting on many things at once."""

from __future__ import annotations

import select
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")


class Member(Protocol):
    def fileno(self) -> int: ...


class Poller(Generic[T]):
    """Waits on receivers, senders, regions and files, and names those that may be ready by their tags.

    Serve each with a time-out of 0 until that passes, since it counts as ready until then.
    """

    def __init__(self) -> None:
        self._members: dict[Member, tuple[int, int, T]] = {}

    def add(self, member: Member, tag: T, events: int = select.POLLIN) -> None:
        """`events` is for files. A member leaves when it is closed."""
        self._members[member] = member.fileno(), events, tag

    def remove(self, member: Member) -> None:
        self._members.pop(member, None)

    def wait(self, timeout: float | None = None) -> list[T]:
        """The tags of the members that may be ready, or none after the time-out."""
        self._members = {m: entry for m, entry in self._members.items() if not getattr(m, "closed", False)}
        poll = select.poll()
        for fd, events, _ in self._members.values():
            poll.register(fd, events)
        ready = dict(poll.poll(None if timeout is None else max(timeout, 0) * 1000))
        return [tag for fd, _, tag in self._members.values() if fd in ready]
