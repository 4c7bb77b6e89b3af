"""Sessions, regions and the node."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native, daemon
from .channels import Receiver, Sender, is_failure
from .errors import Closed, Timeout
from .options import Block

if TYPE_CHECKING:
    from typing_extensions import Self

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session(_native.Session):
    """Joins the session of that name, and creates it if there is none.

    The options are those of C++, such as `size="8GiB"`, `cap`, `reserve`, `client_name` and `socket`.
    Closing it closes its senders, receivers and regions. Messages and their views stay valid.
    """

    _leaves_at_exit = True

    def __init__(self, name: str, **options: Any) -> None:
        options["socket"] = daemon.find(options.get("socket"))
        options.setdefault(
            "client_name", os.path.basename(sys.argv[0] if sys.argv else "").lstrip("-") or None
        )
        super().__init__(name, options)
        self._ends: weakref.WeakSet[Sender | Receiver | Region] = weakref.WeakSet()
        if self._leaves_at_exit:
            _sessions.add(self)
        _prepare_end_of_child(os.getpid())

    def sender(self, channel: str, **options: Any) -> Sender:
        """Opens the sending end of a channel. The options are `pattern`, `link`, `capacity` and the others of C++."""
        sender = Sender(self, channel, options)
        self._ends.add(sender)
        return sender

    def receiver(self, channel: str, **options: Any) -> Receiver:
        """Opens the receiving end of a channel. The options are a sender's, and `marks`, `tap`, `lossy` and others."""
        receiver = Receiver(self, channel, options)
        self._ends.add(receiver)
        return receiver

    def create_region(
        self, size: int | str, callback: Callable[[list[Block]], object] | None = None, **options: Any
    ) -> Region:
        """Creates memory that the program lays out itself. Region.poll calls `callback` with what has come back."""
        region = Region(self, size, callback, options)
        self._ends.add(region)
        return region

    def close(self) -> None:
        """Closes it with all that was opened from it."""
        self._leave(has_failed=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self._leave(is_failure(error))

    def _leave(self, has_failed: bool) -> None:
        for end in list(self._ends):
            if has_failed and not isinstance(end, Region):
                end.abort()
            else:
                end.close()
        super().close()


class Region(_native.Region):
    """Shared memory that its creator lays out, and sends in blocks. It has the buffer protocol."""

    def __init__(
        self,
        session: Session,
        size: int | str,
        callback: Callable[[list[Block]], object] | None,
        options: dict[str, Any],
    ) -> None:
        super().__init__(session, size, options)
        self.session = session
        self._callback = callback

    def poll(self, timeout: float | None = 0) -> list[Block]:
        """The blocks whose last user is done or dead, each once. It waits up to `timeout` for the first."""
        blocks = [Block(*block) for block in self._poll(timeout)]
        if blocks and self._callback:
            self._callback(blocks)
        return blocks

    async def poll_async(self) -> list[Block]:
        """Waits for blocks in an event loop."""
        from .aio import retry

        def attempt() -> list[Block]:
            if blocks := self.poll():
                return blocks
            raise Timeout

        return await retry(self, attempt, None)

    def outstanding(self) -> list[Block]:
        """The blocks that poll has yet to give, an earlier creator's included."""
        return [Block(*block) for block in self._outstanding()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Node(_native.Node):
    """A connection to the daemon that joins no session. The options are `socket` and `connect_timeout`."""

    def __init__(self, **options: Any) -> None:
        options["socket"] = daemon.find(options.get("socket"))
        super().__init__(options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _leave_all(has_failed: bool) -> None:
    """Python need not collect what is left at its end, and peers would take that for a death."""
    if threading := sys.modules.get("threading"):  # daemon threads are about to lose what they wait in
        report = threading.excepthook
        vars(threading)["excepthook"] = lambda raised: raised.exc_type is Closed or report(raised)
    for session in list(_sessions):
        session._leave(has_failed)


@atexit.register
def _end_program() -> None:
    _leave_all(hasattr(sys, "last_value") and not hasattr(sys, "ps1"))
    _native.end_callbacks()


@functools.cache
def _prepare_end_of_child(_pid: int) -> None:
    """A child that multiprocessing has forked runs no exit handlers."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, lambda: _leave_all(is_failure(sys.exc_info()[1])), exitpriority=-100)


def _warn_of_uncopied_views() -> None:
    if size := _native.take_uncopied_bytes():
        text = (
            f"views of {_native.format_size(size)} are too large to copy, and are zeroes in the forked child"
        )
        warnings.warn(f"{text}; send it the data, or delete the views first", RuntimeWarning, stacklevel=2)


os.register_at_fork(before=_native.before_fork, after_in_parent=_warn_of_uncopied_views)
