"""Waiting in asyncio. Each step is a call that does not wait, so a cancellation comes only between steps."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .channels import countdown
from .errors import Timeout
from .objects import fill, sizes_to_copy

if TYPE_CHECKING:
    from .channels import Receiver, Sender
    from .objects import Piece
    from .session import Region

T = TypeVar("T")

#: A descriptor does not tell of a close, and of only one of the things that several tasks wait for.
LONGEST_SLEEP = 0.05
#: A stream that always has more must leave the other tasks their turns.
LONGEST_RUN = 0.001

_next_turn = 0.0


async def retry(end: Sender | Receiver | Region, attempt: Callable[[], T], timeout: float | None) -> T:
    """Repeats `attempt` whenever `end` may be ready, until it raises no Timeout."""
    global _next_turn
    if time.monotonic() > _next_turn:
        await asyncio.sleep(0)
        _next_turn = time.monotonic() + LONGEST_RUN
    left = countdown(timeout)
    while True:
        try:
            return attempt()
        except Timeout:
            seconds = left()
            if seconds is not None and seconds <= 0:
                raise
        await sleep_on(end.fileno(), LONGEST_SLEEP if seconds is None else min(seconds, LONGEST_SLEEP))


async def sleep_on(shared_fd: int, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    fd = os.dup(shared_fd)  # a loop has one reader for each number, and the object may be closed meanwhile
    timer = loop.call_later(seconds, wake)
    try:
        loop.add_reader(fd, wake)
        await woken
    finally:
        timer.cancel()
        loop.remove_reader(fd)
        os.close(fd)


async def send_pieces(sender: Sender, pieces: list[Piece], timeout: float | None) -> None:
    left = countdown(timeout)
    sizes = sizes_to_copy(pieces)
    parts = fill(await retry(sender, lambda: sender._allocate_parts(sizes, 0), left()), pieces)
    await retry(sender, lambda: sender.send(parts, 0), left())
