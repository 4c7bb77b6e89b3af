"""Python objects as messages.

The first part is a pickle of protocol 5, and each further part is one of its out-of-band buffers. An array
by itself goes with a plain header instead, which no pickle starts like.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from ._native import Message
from .errors import InvalidArgument

#: A part of a message: a Message, or a bytes-like object or an array that is yet to be copied into one.
Piece = Any

ARRAY_MAGIC = b"SHMBARR1"
#: On a network a message has 65,536 parts at most. Further buffers stay in the pickle.
MOST_BUFFERS = 65_535


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


def sizes_to_copy(pieces: list[Piece]) -> list[int]:
    return [
        int(p.nbytes) if is_array(p) else memoryview(p).nbytes for p in pieces if not isinstance(p, Message)
    ]


def fill(messages: list[Message], pieces: list[Piece]) -> list[Message]:
    """The pieces as messages. `messages` are new ones, of the sizes to copy."""
    empty = iter(messages)
    return [piece if isinstance(piece, Message) else copy(next(empty), piece) for piece in pieces]


def copy(message: Message, piece: Piece) -> Message:
    if is_array(piece):
        from .arrays import copy_into

        copy_into(message, piece)
    else:
        message.write(piece)
    return message


class Packer(pickle.Pickler):
    """It keeps every array of raw elements out of the pickle. NumPy would copy those with gaps twice."""

    def __init__(self, reducers: Mapping[type, Callable[[Any], Any]]) -> None:
        self.chunks: list[bytes] = []
        self.buffers: list[Piece] = []
        self.reducers = reducers
        # A function that referred to this object would keep it from being freed at once.
        buffers = self.buffers
        self.stand_ins: dict[int, tuple[pickle.PickleBuffer, Piece]] = {}
        stand_ins = self.stand_ins

        def take_out(buffer: pickle.PickleBuffer) -> bool:
            if id(buffer) in stand_ins:
                buffers.append(stand_ins[id(buffer)][1])
            elif len(buffers) + len(stand_ins) < MOST_BUFFERS:
                buffers.append(buffer.raw())
            else:
                return True
            return False

        super().__init__(SimpleNamespace(write=self.chunks.append), 5, buffer_callback=take_out)

    def reducer_override(self, value: Any) -> Any:
        if is_array(value):
            from . import arrays

            if arrays.is_raw(value.dtype) and len(self.buffers) + len(self.stand_ins) < MOST_BUFFERS:
                stand_in = pickle.PickleBuffer(bytearray())
                self.stand_ins[id(stand_in)] = stand_in, value
                return arrays.rebuild, (stand_in, value.dtype, value.shape, arrays.strides_of(value))
        reduce = self.reducers.get(type(value))
        return NotImplemented if reduce is None else reduce(value)


class Encoder:
    """Thread-safe. It keeps its picklers, since making one costs more than sending a small object."""

    def __init__(self, reducers: Mapping[type, Callable[[Any], Any]] | None = None) -> None:
        self._reducers = {} if reducers is None else reducers
        self._idle: list[Packer] = []

    def encode(self, value: object) -> list[Piece]:
        try:
            packer = self._idle.pop()
        except IndexError:
            packer = Packer(self._reducers)
        packer.dump(value)  # one that fails is not used again
        packer.clear_memo()
        chunks = packer.chunks
        pieces = [chunks.pop() if len(chunks) == 1 else b"".join(chunks)]
        if chunks or packer.buffers:
            return add_buffers(pieces, packer.buffers, value)  # nor is one whose tables have grown
        if len(pieces[0]) < 512:
            self._idle.append(packer)
        return pieces


def add_buffers(pieces: list[Piece], buffers: list[Piece], value: Any) -> list[Piece]:
    if not any(map(is_array, buffers)):
        return pieces + buffers
    from . import arrays

    if is_array(value) and arrays.has_header(value):
        return arrays.encode(value)
    shared = iter(arrays.share_all([buffer for buffer in buffers if is_array(buffer)]))
    return pieces + [next(shared) if is_array(buffer) else buffer for buffer in buffers]


def decode(message: Message) -> Any:
    try:
        if message.part_count == 1:
            return pickle.loads(message)
        if memoryview(message)[:8] == ARRAY_MAGIC:
            from . import arrays

            return arrays.decode(message)
        first, *buffers = message.split()
        return pickle.loads(first, buffers=[buffer._lease() for buffer in buffers])
    except (pickle.UnpicklingError, EOFError) as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # the object's own code has raised it
            raise
        raise InvalidArgument(f"the message is not an object ({error}); send it with send_object") from error
