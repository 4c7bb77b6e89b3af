"""No program can crash the interpreter, read a recycled buffer, or change what it has sent."""

import contextlib
import ctypes
import gc
import os
import pickle
import random

import numpy as np
import pytest
from conftest import PATIENCE, inspect

import shmbroker

VIEWS = {
    "memoryview": memoryview,
    "frombuffer": lambda m: np.frombuffer(m, np.uint8),
    "asarray": np.asarray,
    "ndarray": lambda m: np.ndarray(len(m), np.uint8, m),
    "ndarray of a memoryview": lambda m: np.ndarray(len(m), np.uint8, memoryview(m)),
    "dlpack": np.from_dlpack,
    "ctypes": lambda m: (ctypes.c_uint8 * len(m)).from_buffer(m),
    "PickleBuffer": lambda m: pickle.PickleBuffer(m).raw(),
}
each_view = pytest.mark.parametrize("view_of", VIEWS.values(), ids=VIEWS)


def filled(out, byte, size=4096):
    message = out.allocate(size)
    message.write(bytes([byte]) * size)
    return message


@each_view
def test_a_view_keeps_its_bytes_past_release_reuse_and_close(session, view_of):
    out = session.sender("c")
    with filled(out, 7) as message:
        view = view_of(message)
    del message
    others = [filled(out, 9) for _ in range(64)]
    del others
    session.close()
    assert bytes(view) == b"\7" * 4096
    assert inspect().live_messages == 1


@each_view
def test_a_view_cannot_change_what_was_sent(ends, view_of):
    out, receiver = ends
    message = filled(out, 7)
    view = view_of(message)
    out.send(message)
    with contextlib.suppress(ValueError):
        view[0] = 1
    assert bytes(receiver.receive()) == b"\7" * 4096
    with pytest.raises(shmbroker.Closed):
        memoryview(message)


def test_a_copy_is_made_only_for_a_writable_view_and_a_large_one_warns(ends):
    out, receiver = ends

    def address(data):
        return np.frombuffer(data, np.uint8).ctypes.data

    message = filled(out, 7, 1 << 20)
    before = address(message)
    out.send(message)
    message = receiver.receive()
    (reader,) = message.parts()
    out.send(message)
    assert address(receiver.receive()) == address(reader) == before
    message = filled(out, 7, 1 << 20)
    with memoryview(message), pytest.warns(shmbroker.CopyWarning):
        out.send(message)


def test_a_writable_view_bars_sharing_and_any_view_shrinking(session):
    message = session.allocate(8)
    with memoryview(message):
        for call in (message.share, message.split, lambda: message.slice(0, 1), lambda: message.shrink(1)):
            with pytest.raises(BufferError, match="delete that first"):
                call()
    message.shrink(1)
    assert memoryview(message.share()).readonly
    assert not np.from_dlpack(message).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        message.__dlpack__()


def test_a_view_of_a_region_outlives_it(session):
    with session.create_region(1 << 20) as region:
        view = np.frombuffer(region, np.uint8)
    session.close()
    view[:] = 3
    assert view.sum() == 3 << 20


def test_a_forked_child_has_a_copy_of_its_views_and_no_use_of_the_objects(ends):
    out, _ = ends
    message = filled(out, 7, 100_000)
    view = np.frombuffer(message, np.uint8)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.read(reader, 1)
            assert view.sum() == 700_000
            view[:] = 1
            for call in (lambda: memoryview(message), lambda: out.send(b""), message.share):
                with pytest.raises(shmbroker.Forked):
                    call()
            out.close()
            with shmbroker.Session("s") as own:
                filled(own, 2)
            os._exit(0 if view.sum() == 100_000 else 2)
        finally:
            os._exit(1)
    view[:] = 9
    os.write(writer, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert view.sum() == 900_000
    out.send(b"still open")
    for fd in (reader, writer):
        os.close(fd)


def test_views_too_large_to_copy_are_zeroes_in_a_child_with_a_warning(start):
    output, errors = start("""
        import os
        view = memoryview(shmbroker.Session('s').create_region('1025MiB'))
        view[0] = 1
        if os.fork() == 0:
            print(view[0])
            os._exit(0)
        os.wait()
        """).communicate(timeout=PATIENCE)
    assert (output, "zeroes in the forked child" in errors) == ("0\n", True)


@pytest.mark.filterwarnings("ignore:nanobind")
def test_objects_that_were_never_made_properly_raise():
    for kind in (shmbroker.Message, shmbroker.Region, shmbroker.Sender):
        blank = kind.__new__(kind)
        with pytest.raises((TypeError, BufferError)):
            memoryview(blank)


@pytest.mark.parametrize("seed", range(5))
def test_in_any_order_of_calls_each_view_keeps_its_bytes(session, seed):
    choose = random.Random(seed)
    out, receiver = session.sender("c", capacity=4), session.receiver("c")
    messages, views = [], []

    def look(message):
        view = choose.choice([*VIEWS.values(), lambda m: m.parts()[-1]])(message)
        views.append((view, bytes(view)))

    acts = [
        look,
        lambda m: out.send(m, 0),
        lambda m: out.send([m, choose.choice(messages)], 0),
        lambda m: messages.append(receiver.receive(0)),
        lambda m: messages.append(m.share()),
        lambda m: messages.extend(m.split()),
        lambda m: messages.append(shmbroker.Message.join([m, choose.choice(messages)])),
        lambda m: m.shrink(1),
        lambda m: m.release(),
    ]
    for step in range(3000):
        messages.append(filled(out, step % 251, choose.choice([1, 64, 5000])))
        with contextlib.suppress(shmbroker.Error, BufferError, TypeError):
            choose.choice(acts)(choose.choice(messages))
        while len(messages) > 8:
            messages.pop(choose.randrange(len(messages)))
        if len(views) > 8:
            view, content = views.pop(choose.randrange(len(views)))
            assert bytes(view) == content
            del view
    messages.clear()
    views.clear()
    gc.collect()
    assert inspect().live_messages == inspect().channels[0].queued_messages
