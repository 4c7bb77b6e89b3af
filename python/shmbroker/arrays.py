"""NumPy arrays in messages. Only this module imports NumPy.

Each array that is handed out is a view of a hidden one, its root, whose base is a Lease. NumPy gives every
further ndarray view that root as its base too, so the root's reference count tells how many there are. What
holds the handed-out array itself, as a memoryview does, is not counted.
"""

from __future__ import annotations

import math
import operator
import struct
import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._native import Lease, Message
from .errors import InvalidArgument
from .objects import ARRAY_MAGIC

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from .objects import Piece

MOST_DIMENSIONS = 16
#: As ArrayHeader of shmbroker/array.hpp.
HEADER = struct.Struct(f"<8s16sII{MOST_DIMENSIONS}Q{MOST_DIMENSIONS}Q")
PLAIN_KINDS = "biufcmMSUV"

#: The roots of the arrays from allocate_array, by id.
_allocated: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()


def is_raw(dtype: np.dtype[Any]) -> bool:
    """Whether its elements are bytes that mean the same in another process."""
    return dtype.kind in PLAIN_KINDS and not dtype.hasobject


def has_header(array: NDArray[Any]) -> bool:
    """Whether the plain header can describe it."""
    dtype = array.dtype
    is_simple = dtype.names is None and dtype.metadata is None and len(dtype.str) <= 16
    return is_raw(dtype) and is_simple and array.ndim <= MOST_DIMENSIONS


def size_of(shape: int | tuple[int, ...], dtype: DTypeLike) -> int:
    element = np.dtype(dtype)
    lengths = [operator.index(length) for length in np.atleast_1d(shape).tolist()]
    if not is_raw(element):
        raise InvalidArgument(
            f"the dtype {element} refers to this process's memory; use one of numbers or text"
        )
    if any(length < 0 for length in lengths):
        raise InvalidArgument(f"the shape {shape} has a negative length; correct it")
    return math.prod(lengths) * element.itemsize


def place(message: Message, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    lease: Any = message._lease()
    root: NDArray[Any] = np.ndarray(shape, dtype, lease)
    _allocated[id(root)] = root
    return root.view()


def rebuild(
    buffer: Any, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
) -> NDArray[Any]:
    """Pickles name this function."""
    if not is_raw(dtype):
        raise InvalidArgument(f"an array has the dtype {dtype}, which cannot be shared; correct its header")
    source: Any = buffer._lease() if isinstance(buffer, Message) else buffer
    if math.prod(shape) * dtype.itemsize == 0:
        return np.empty(shape, dtype)
    if memoryview(source).nbytes == 0:  # which NumPy would not check
        raise InvalidArgument("an array has no bytes for its elements; correct its header")
    return np.ndarray(shape, dtype, source, strides=strides).view()


def strides_of(array: NDArray[Any]) -> tuple[int, ...]:
    """Those that it has in a message: its own if it has no gaps, else those of C."""
    if array.flags.forc and array.size != 0:
        return tuple(max(stride, 0) for stride in array.strides)
    return tuple(math.prod(array.shape[axis + 1 :]) * array.itemsize for axis in range(array.ndim))


def copy_into(message: Message, array: NDArray[Any]) -> None:
    np.copyto(rebuild(message, array.dtype, array.shape, strides_of(array)), array)


def share_all(arrays: list[NDArray[Any]]) -> list[Piece]:
    """For each of these distinct arrays, a message that shares its bytes if nothing can change them, or itself."""
    sent_views = Counter(id(array.base) for array in arrays)
    pieces: list[Piece] = [share(array, sent_views[id(array.base)]) or array for array in arrays]
    for array in arrays:  # also one that is copied, if another has frozen its root
        if id(array.base) in _allocated and not _allocated[id(array.base)].flags.writeable:
            array.flags.writeable = False
    return pieces


def share(array: NDArray[Any], sent_views: int) -> Message | None:
    has_root = isinstance(array.base, np.ndarray) and isinstance(array.base.base, Lease)
    if not has_root or not array.flags.forc or array.size == 0:
        return None
    is_alone = id(array.base) in _allocated and _native.count_views_of_base(array) == sent_views
    root: Any = array.base
    address = array.__array_interface__["data"][0]
    message = _native.share_leased(root.base, address, array.nbytes, is_alone)
    if message is not None:
        array.flags.writeable = root.flags.writeable = False
    return message


def encode(value: ArrayLike) -> list[Piece]:
    array = np.asarray(value)
    if not has_header(array):
        raise InvalidArgument(
            f"a plain header cannot describe {array.ndim} dimensions of {array.dtype}; use send_object"
        )
    rest = (0,) * (MOST_DIMENSIONS - array.ndim)
    kind = array.dtype.str.encode()
    header = HEADER.pack(
        ARRAY_MAGIC, kind, array.itemsize, array.ndim, *array.shape, *rest, *strides_of(array), *rest
    )
    return [header, *share_all([array])]


def decode(message: Message) -> NDArray[Any]:
    if message.part_count != 2 or message.size != HEADER.size or memoryview(message)[:8] != ARRAY_MAGIC:
        raise InvalidArgument("the message is not an array; send it with send_array, or make_array in C++")
    header, elements = message.split()
    _, kind, _, dimensions, *numbers = HEADER.unpack(header)
    shape, strides = numbers[:MOST_DIMENSIONS], numbers[MOST_DIMENSIONS:]
    try:
        dtype = np.dtype(kind.rstrip(b"\0").decode())
        reach = dtype.itemsize + sum(
            (n - 1) * step for n, step in zip(shape[:dimensions], strides, strict=False)
        )
        if dimensions > MOST_DIMENSIONS or (all(shape[:dimensions]) and reach > elements.size):
            raise ValueError("it reaches beyond the elements")
        return rebuild(elements, dtype, tuple(shape[:dimensions]), tuple(strides[:dimensions]))
    except (TypeError, ValueError, SyntaxError) as error:
        raise InvalidArgument(f"the header of an array is wrong ({error}); correct its sender") from None
