"""A queue between processes, in place of multiprocessing.Queue.

Each is a session with one channel, in which receivers take what was sent first. No process holds a lock
that its death would not release, and the session ends with the last process that has the queue.
"""

from __future__ import annotations

import fcntl
import os
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import reduction
from queue import Empty, Full
from typing import Any, Generic, TypeVar

from . import daemon
from ._native import Message
from .channels import Receiver, Sender, countdown
from .errors import Closed, Timeout
from .objects import Encoder, Piece, decode, fill, sizes_to_copy
from .session import Session

T = TypeVar("T")

CHANNEL = "items"
#: So many senders never come, so the stream has no end.
OPTIONS = {"link": "ring", "capacity": 4096, "in_order": True, "senders": 1 << 30}
#: How long a put waits for a full link to drain, before it opens further ones.
GRACE = 0.002
LONGEST_PAUSE = 0.005
#: The byte of the anchor that is the lock for `maxsize`. It lies far beyond those that the daemon locks.
OFFER_LOCK = 1 << 40
#: How long a put that has room waits at least for that lock. Only a stopped process holds it for so long.
LOCK_PATIENCE = 1.0
#: Larger items are copied before the lock is taken.
MOST_COPIED_IN_LOCK = 4096

_encoder = Encoder(reduction.ForkingPickler._extra_reducers)  # type: ignore[attr-defined]


class QueueSession(Session):
    """It stays open for exit handlers and for the threads that outlast them."""

    _leaves_at_exit = False


class Hold:
    """What a process has of a queue. It joins the session at its first use, and until then has the anchor."""

    def __init__(self, anchor: int) -> None:
        self.anchor = anchor
        self.session: Session | None = None

    def drop(self) -> None:
        if self.session is not None:
            self.session.close()
        os.close(self.anchor)


#: A lock on a byte of a file is the process's, so its threads need another.
_offering = threading.RLock()
_queues: weakref.WeakSet[Queue[Any]] = weakref.WeakSet()


def _forget_parent() -> None:
    global _offering
    _offering = threading.RLock()
    for queue in _queues:
        queue._reset()


os.register_at_fork(after_in_child=_forget_parent)


class Queue(Generic[T]):
    """A first-in, first-out queue that threads and processes share. Pass it to a child as an argument.

    With a `maxsize` above 0, put waits while so many items are queued. Further options are a Session's.
    Arrays travel as with Sender.send_object. A killed process loses only the item that it was getting.
    """

    _sender: Sender | None
    _receiver: Receiver | None

    def __init__(self, maxsize: int = 0, **options: Any) -> None:
        options["socket"] = daemon.find(options.get("socket"))
        name = f"queue-{os.getpid()}-{os.urandom(6).hex()}"
        session = QueueSession(name, **options)
        self._adopt(name, maxsize, options, session.anchor())
        self._hold.session = session

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Adds an item, which from then on outlives this process. Raises queue.Full if there is no room in time."""
        sender = self._sender or self._open_sender()
        pieces = None
        if self.maxsize <= 0 or not self.full():  # before it takes memory, or makes an array read-only
            pieces = _encoder.encode(obj)
            try:
                if len(pieces) == 1 and self.maxsize <= 0:
                    return sender.send(pieces[0], 0)
                is_small = len(pieces) == 1 and len(pieces[0]) <= MOST_COPIED_IN_LOCK
                if is_small and self._offer(sender.send, pieces[0], 0):
                    return None
            except (Timeout, Closed):
                pass
        try:
            self._put_slowly(obj, pieces, timeout if block else 0)
        except Timeout:
            raise Full from None

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Takes the oldest item. Raises queue.Empty if none comes in time."""
        try:
            message = (self._receiver or self._open_receiver()).receive(timeout if block else 0)
        except Timeout:
            raise Empty from None
        return decode(message)  # type: ignore[no-any-return]

    def put_nowait(self, obj: T) -> None:
        self.put(obj, False)

    def get_nowait(self) -> T:
        return self.get(False)

    def allocate_array(
        self, shape: int | tuple[int, ...], dtype: Any = float, timeout: float | None = None
    ) -> Any:
        """A NumPy array that put does not copy. See Sender.allocate_array."""
        from . import arrays

        return arrays.place(self._session().allocate(arrays.size_of(shape, dtype), timeout), shape, dtype)

    def qsize(self) -> int:
        """How many items are queued now."""
        with self._opening:
            return (self._sender or self._receiver or self._open_receiver()).queued

    def empty(self) -> bool:
        return self.qsize() == 0

    def full(self) -> bool:
        return 0 < self.maxsize <= self.qsize()

    def close(self) -> None:
        """This process is done with it. The others go on, and get what it has put."""
        self._finalizer()
        self._sender = self._receiver = None

    def join_thread(self) -> None:
        """There is no thread to wait for: an item is in the queue when put returns."""

    def cancel_join_thread(self) -> None:
        """As join_thread."""

    def __enter__(self) -> Queue[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        self._require_open()
        return self._name, self.maxsize, self._options, reduction.DupFd(self._hold.anchor)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        name, maxsize, options, anchor = state
        self._adopt(name, maxsize, options, anchor.detach())

    def _adopt(self, name: str, maxsize: int, options: dict[str, Any], anchor: int) -> None:
        os.set_inheritable(anchor, False)
        self.maxsize = maxsize
        self._name = name
        self._options = options
        self._hold = Hold(anchor)
        self._finalizer = weakref.finalize(self, self._hold.drop)
        self._finalizer.atexit = False
        self._reset()
        _queues.add(self)

    def _reset(self) -> None:
        self._hold.session = None
        self._sender = self._receiver = None
        self._opening = threading.RLock()

    def _require_open(self) -> None:
        if not self._finalizer.alive:
            raise Closed("the queue is closed")

    def _session(self) -> Session:
        self._require_open()
        with self._opening:
            self._hold.session = self._hold.session or QueueSession(self._name, **self._options)
            return self._hold.session

    def _open_sender(self) -> Sender:
        with self._opening:
            self._sender = self._sender or self._session().sender(CHANNEL, **OPTIONS)
            return self._sender

    def _open_receiver(self) -> Receiver:
        with self._opening:
            self._receiver = self._receiver or self._session().receiver(CHANNEL, **OPTIONS)
            return self._receiver

    def _put_slowly(self, obj: T, pieces: list[Piece] | None, timeout: float | None) -> None:
        left = countdown(timeout)
        pause = 0.0
        while self.full():
            pause = self._wait_for_room(pause, left())
        pieces = pieces or _encoder.encode(obj)
        parts = fill(self._session()._allocate_parts(sizes_to_copy(pieces), left()), pieces)
        remaining = left()
        patience = countdown(None if remaining is None else max(remaining, LOCK_PATIENCE))
        while not self._offer(self._send, parts):
            pause = self._wait_for_room(pause, left() if self.full() else patience())

    def _wait_for_room(self, pause: float, left: float | None) -> float:
        """Nothing tells one sender that another's item was taken, so it looks ever more rarely."""
        if left is not None and left <= 0:
            raise Timeout
        time.sleep(pause if left is None else min(pause, left))
        return min(2 * pause + 1e-5, LONGEST_PAUSE)

    def _offer(self, send: Callable[..., None], *arguments: object) -> bool:
        """Calls `send` unless the queue is at its `maxsize`, or another process is in the middle of a put."""
        if self.maxsize <= 0:
            send(*arguments)
            return True
        with _offering:
            try:
                fcntl.lockf(self._hold.anchor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, OFFER_LOCK)
            except BlockingIOError:
                return False
            try:
                if has_room := not self.full():
                    send(*arguments)
                return has_room
            finally:
                fcntl.lockf(self._hold.anchor, fcntl.LOCK_UN, 1, OFFER_LOCK)

    def _send(self, parts: list[Message]) -> None:
        with self._opening:
            sender = self._open_sender()
            try:
                sender.send(parts, GRACE)
            except Timeout:  # its links are full, and another sender has new ones
                self._sender = None
                sender.close()
                self._open_sender().send(parts)
