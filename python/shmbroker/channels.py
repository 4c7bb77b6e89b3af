"""Senders and receivers. What each message costs is in the native classes, and the rest is here."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._native import Message
from .errors import EndOfStream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray
    from typing_extensions import Self

    from ._native import _Sendable
    from .objects import Encoder, Piece
    from .session import Session


def is_failure(error: BaseException | None) -> bool:
    """Whether peers are to take it for one, if it ends a `with` block."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None and not isinstance(error, GeneratorExit)


def countdown(timeout: float | None) -> Callable[[], float | None]:
    """A function that gives what is left of a time-out that starts now."""
    if timeout is None:
        return lambda: None
    end = time.monotonic() + timeout
    return lambda: end - time.monotonic()


class Sender(_native.Sender):
    """The sending end of a channel. Session.sender opens one.

    Time-outs are in seconds, and raise Timeout. An exception that ends its `with` block aborts the stream.
    """

    def __init__(self, session: Session, channel: str, options: dict[str, Any]) -> None:
        super().__init__(session, channel, options)
        self.session = session
        self.channel = channel

    def allocate_array(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = float, timeout: float | None = None
    ) -> NDArray[Any]:
        """A NumPy array in shared memory, with undefined content. Sending it makes it read-only, and copies nothing."""
        from . import arrays

        return arrays.place(self.allocate(arrays.size_of(shape, dtype), timeout), shape, dtype)

    def send_array(self, array: ArrayLike, timeout: float | None = None) -> None:
        """Sends an array with a plain header, which C++ can read too."""
        from . import arrays

        self._send_pieces(arrays.encode(array), timeout)

    def send_object(self, value: object, timeout: float | None = None) -> None:
        """Sends what pickle can. Arrays from allocate_array are not copied, and others once."""
        self._send_pieces(self._encoder.encode(value), timeout)

    async def allocate_async(self, size: int, timeout: float | None = None) -> Message:
        """As allocate, in an event loop."""
        from .aio import retry

        return await retry(self, lambda: self.allocate(size, 0), timeout)

    async def allocate_array_async(
        self, shape: int | tuple[int, ...], dtype: DTypeLike = float, timeout: float | None = None
    ) -> NDArray[Any]:
        """As allocate_array, in an event loop."""
        from . import arrays

        return arrays.place(await self.allocate_async(arrays.size_of(shape, dtype), timeout), shape, dtype)

    async def send_async(self, data: _Sendable, timeout: float | None = None) -> None:
        """As send, in an event loop. If it is cancelled, nothing was sent and a Message stays the caller's."""
        from .aio import send_pieces

        await send_pieces(self, list(data) if isinstance(data, list | tuple) else [data], timeout)

    async def send_array_async(self, array: ArrayLike, timeout: float | None = None) -> None:
        """As send_array, in an event loop."""
        from . import aio, arrays

        await aio.send_pieces(self, arrays.encode(array), timeout)

    async def send_object_async(self, value: object, timeout: float | None = None) -> None:
        """As send_object, in an event loop."""
        from .aio import send_pieces

        await send_pieces(self, self._encoder.encode(value), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self.abort() if is_failure(error) else self.close()

    @cached_property
    def _encoder(self) -> Encoder:
        from .objects import Encoder

        return Encoder()

    def _send_pieces(self, pieces: list[Piece], timeout: float | None) -> None:
        if len(pieces) == 1:
            return self.send(pieces[0], timeout)
        from .objects import fill, sizes_to_copy

        left = countdown(timeout)
        self.send(fill(self._allocate_parts(sizes_to_copy(pieces), left()), pieces), left())


class Receiver(_native.Receiver):
    """The receiving end of a channel. Session.receiver opens one.

    Iterating over it, also with `async for`, gives messages until the stream ends, or raises PeerLost.
    """

    def __init__(self, session: Session, channel: str, options: dict[str, Any]) -> None:
        super().__init__(session, channel, options)
        self.session = session
        self.channel = channel

    def receive_array(self, timeout: float | None = None) -> NDArray[Any]:
        """A view of what send_array or make_array of C++ has sent. It unpickles nothing."""
        from .arrays import decode

        return decode(self.receive(timeout))

    def receive_object(self, timeout: float | None = None) -> Any:
        """What send_object has sent. Its arrays are views. Unpickling trusts every client of the session."""
        return self._decode(self.receive(timeout))

    def objects(self) -> Iterator[Any]:
        """Iterates over what receive_object gives, until the stream ends."""
        return map(self._decode, self)

    async def receive_async(self, timeout: float | None = None) -> Message:
        """As receive, in an event loop. If it is cancelled, it has taken no message."""
        from .aio import retry

        return await retry(self, lambda: self.receive(0), timeout)

    async def receive_array_async(self, timeout: float | None = None) -> NDArray[Any]:
        """As receive_array, in an event loop."""
        from .arrays import decode

        return decode(await self.receive_async(timeout))

    async def receive_object_async(self, timeout: float | None = None) -> Any:
        """As receive_object, in an event loop."""
        return self._decode(await self.receive_async(timeout))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.receive_async()
        except EndOfStream:
            raise StopAsyncIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self.abort() if is_failure(error) else self.close()

    @cached_property
    def _decode(self) -> Callable[[Message], Any]:
        from .objects import decode

        return decode
