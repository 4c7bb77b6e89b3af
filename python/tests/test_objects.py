import os
import pickle
import subprocess

import numpy as np
import pytest
from conftest import PATIENCE, inspect

import shmbroker
from shmbroker import arrays
from shmbroker.programs import path_of

GRID = np.arange(24, dtype="<i4").reshape(4, 6)
ARRAYS = [
    GRID,
    GRID.T,
    GRID[::-1, ::2],
    GRID[:0],
    GRID[None, :1],
    np.broadcast_to(GRID, (2, 4, 6)),
    np.array(2.5),
    GRID.astype(">f8"),
    GRID.astype("M8[ns]"),
    np.array(["µ", "text"]),
]
BEYOND_THE_HEADER = [np.zeros(3, [("x", "f4"), ("n", "u1")]), np.array([{}, None]), np.zeros((1,) * 17)]


def same(first, second):
    return first.dtype == second.dtype and first.shape == second.shape and np.array_equal(first, second)


@pytest.mark.parametrize("array", ARRAYS + BEYOND_THE_HEADER, ids=lambda a: f"{a.dtype}{a.strides}")
def test_any_array_arrives_as_it_was(session, array):
    out, receiver = session.sender("c"), session.receiver("c")
    out.send_object(array)
    out.send_object({"twice": [array, array], "run": 7})
    assert same(receiver.receive_object(), array)
    first, second = receiver.receive_object()["twice"]
    assert same(first, array) and first is second


def test_the_plain_header_needs_no_pickle(session):
    out, receiver = session.sender("c"), session.receiver("c")
    for array in ARRAYS:
        out.send_array(array)
        assert same(receiver.receive_array(), array)
    for array in BEYOND_THE_HEADER:
        with pytest.raises(shmbroker.InvalidArgument, match="use send_object"):
            out.send_array(array)
    out.send_object({"a": GRID})
    with pytest.raises(shmbroker.InvalidArgument, match="not an array"):
        receiver.receive_array()
    out.send(b"no pickle")
    with pytest.raises(shmbroker.InvalidArgument, match="not an object"):
        receiver.receive_object()


@pytest.mark.parametrize(
    ("dtype", "dimensions", "length", "stride"),
    [
        (b"|O", 1, 1, 8),
        (b"<u1", 1, 9, 1),
        (b"<u1", 1, 2, 2**64 - 1),
        (b"<u1", 17, 1, 1),
        (b"\xff,(", 1, 1, 1),
    ],
)
def test_a_wrong_header_is_refused(session, dtype, dimensions, length, stride):
    header = arrays.HEADER.pack(b"SHMBARR1", dtype, 1, dimensions, *[length] * 16, *[stride] * 16)
    session.sender("c").send([header, bytes(8)])
    with pytest.raises(shmbroker.InvalidArgument, match="header of an array is wrong"):
        session.receiver("c").receive_array()


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: {"image": a, "run": 7}], ids=["bare", "inside"])
def test_an_allocated_array_is_not_copied_and_cannot_change_afterwards(ends, wrap):
    out, receiver = ends
    array = out.allocate_array((64, 64), np.uint16)
    array[:] = 5
    out.send_object(wrap(array))
    got = receiver.receive_object()
    got = got["image"] if isinstance(got, dict) else got
    assert got.ctypes.data == array.ctypes.data and got.sum() == 5 * 64 * 64
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    out.send_object(got[10:20])
    assert receiver.receive_object().ctypes.data == array[10:].ctypes.data
    del array, got
    assert inspect().live_messages == 0


@pytest.mark.parametrize(
    "view_of",
    [lambda a: a[2:], lambda a: a.view(np.uint8), np.frombuffer],
    ids=["slice", "view", "frombuffer"],
)
def test_an_allocated_array_is_copied_if_another_view_could_change_it(ends, view_of):
    out, receiver = ends
    array = out.allocate_array(8, np.uint8)
    array[:] = 5
    view = view_of(array)
    out.send_object([array])
    view[0] = 1
    assert receiver.receive_object()[0].tolist() == [5] * 8


def test_other_arrays_are_copied_once_and_arrive_as_writable_views(ends):
    out, receiver = ends
    array = np.ones((512, 512))
    out.send_object([array, array[:, ::2], pickle.PickleBuffer(b"raw")])
    array[:] = 0
    assert inspect().channels[0].queued_bytes < 3 * 512 * 512 * 4 + 1024
    whole, half, raw = receiver.receive_object()
    assert (whole.sum(), half.sum(), bytes(raw)) == (512 * 512, 512 * 256, b"raw")
    assert not whole.flags.owndata and whole.flags.writeable
    out.send_object(whole)
    whole += 1
    assert receiver.receive_object().max() == 1


def test_more_arrays_than_a_message_has_parts(session):
    session.sender("c").send_object([np.array([n]) for n in range(66_000)])
    assert [int(a[0]) for a in session.receiver("c").receive_object()] == list(range(66_000))


def test_what_cannot_be_pickled_sends_nothing_and_spoils_nothing(ends):
    out, receiver = ends
    with pytest.raises(TypeError, match="pickle"):
        out.send_object([GRID, os.environ.keys().__iter__()])
    for value in (1, "x" * 200_000, None):
        out.send_object(value)
    out.close()
    assert list(receiver.objects()) == [1, "x" * 200_000, None]


@pytest.mark.skipif(not os.path.exists(path_of("arrays_peer")), reason="the C++ tests are not built")
def test_cpp_reads_and_writes_arrays(session):
    out, back = session.sender("there"), session.receiver("back")
    out.send_array(GRID.T)
    subprocess.run([path_of("arrays_peer")], check=True, timeout=PATIENCE)
    assert same(back.receive_array(), GRID.T * 2.0)
