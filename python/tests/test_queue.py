import itertools
import multiprocessing
import os
import queue
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import PATIENCE, comes_to_wait, eventually, sessions

import shmbroker

fork = multiprocessing.get_context("fork")


def started(target, *arguments, context=fork):
    process = context.Process(target=target, args=arguments)
    process.start()
    return process


def joined(*processes):
    for process in processes:
        process.join(PATIENCE)
    return all(process.exitcode == 0 for process in processes)


def put_all(items, values):
    for value in values:
        items.put(value)


def square(tasks, results):
    for n in iter(tasks.get, None):
        results.put(n * n)


def test_it_behaves_as_a_queue():
    with shmbroker.Queue(maxsize=2) as items:
        assert items.empty()
        items.put_nowait("a")
        items.put({"b": np.arange(3)}, timeout=1)
        assert (items.qsize(), items.full()) == (2, True)
        for put in (items.put_nowait, lambda x: items.put(x, timeout=0.01)):
            with pytest.raises(queue.Full):
                put("c")
        assert (items.get(), items.get_nowait()["b"].sum()) == ("a", 3)
        for get in (items.get_nowait, lambda: items.get(timeout=0.01)):
            with pytest.raises(queue.Empty):
                get()
    with pytest.raises(ValueError, match="closed"):
        items.put(1)


def test_without_a_maxsize_put_needs_no_getter():
    items = shmbroker.Queue()
    for n in range(30_000):
        items.put_nowait(n)
    assert items.qsize() == 30_000
    assert [items.get_nowait() for _ in range(30_000)] == list(range(30_000))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_drain_it_before_they_see_their_sentinels(method):
    tasks, results = shmbroker.Queue(), shmbroker.Queue()
    with pytest.raises(queue.Empty):
        tasks.get_nowait()  # this process now has a receiver, which takes no more
    workers = [started(square, tasks, results, context=multiprocessing.get_context(method)) for _ in range(3)]
    assert joined(*[started(put_all, tasks, range(n, 3000, 2)) for n in range(2)])
    put_all(tasks, [None] * 3)
    assert joined(*workers)
    assert sorted(results.get_nowait() for _ in range(3000)) == [n * n for n in range(3000)]
    assert tasks.empty() and results.empty()


def test_items_of_several_processes_come_in_the_order_of_their_puts():
    items = shmbroker.Queue()
    for n in range(0, 40, 10):
        assert joined(started(put_all, items, range(n, n + 5)))
        put_all(items, range(n + 5, n + 10))
    assert [items.get_nowait() for _ in range(40)] == list(range(40))


def test_maxsize_holds_across_processes():
    items = shmbroker.Queue(3)
    putters = [started(put_all, items, range(100)) for _ in range(3)]
    for left in range(300, 0, -1):
        eventually(lambda left=left: items.qsize() >= min(left, 3))
        assert items.qsize() <= 3
        items.get()
    assert joined(*putters)


def get_later(items, go, results):
    go.wait()
    results.put(items.get(timeout=PATIENCE))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_finds_the_items_after_its_parent_has_dropped_the_queue(method):
    context = multiprocessing.get_context(method)
    items, results, go = shmbroker.Queue(), shmbroker.Queue(), context.Event()
    items.put("kept")
    child = started(get_later, items, go, results, context=context)
    del items
    go.set()
    assert results.get(timeout=PATIENCE) == "kept"
    assert joined(child)


def test_a_dropped_queue_frees_its_items():
    shmbroker.Queue().put(bytes(1 << 20))
    assert eventually(lambda: not sessions())


def test_threads_share_it():
    items = shmbroker.Queue(5)
    with ThreadPoolExecutor(6) as pool:
        getters = [pool.submit(lambda: list(iter(items.get, None))) for _ in range(3)]
        comes_to_wait("message")
        assert items.empty()
        list(pool.map(lambda n: put_all(items, range(n, 900, 3)), range(3)))
        put_all(items, [None] * 3)
        assert sorted(itertools.chain(*[getter.result(PATIENCE) for getter in getters])) == list(range(900))


def test_an_allocated_array_crosses_it_with_no_copy():
    items = shmbroker.Queue()
    array = items.allocate_array((4, 4), np.float32)
    items.put(array)
    assert items.get().ctypes.data == array.ctypes.data


def put_for_ever(items, name):
    for n in itertools.count():
        items.put((name, n, np.zeros(1000)))


def pass_on(items, results):
    while True:
        results.put(items.get()[:2])


@pytest.mark.parametrize("maxsize", [1, 50])
def test_kills_cause_no_hang_no_double_and_no_leak(maxsize):
    choose = random.Random(maxsize)
    items, results = shmbroker.Queue(maxsize), shmbroker.Queue()
    names = itertools.count()
    makers = [lambda: started(put_for_ever, items, next(names)), lambda: started(pass_on, items, results)] * 2
    running = [make() for make in makers]
    seen = []
    for _ in range(40):
        seen += [results.get(timeout=PATIENCE) for _ in range(choose.randrange(1, 30))]
        victim = choose.randrange(len(running))
        running[victim].kill()
        running[victim].join()
        running[victim] = makers[victim]()
    for process in running:
        process.kill()
        process.join()
    eventually(lambda: all(session.client_count == 2 for session in sessions()))
    seen += [results.get()[:2] for _ in range(results.qsize())] + [
        items.get()[:2] for _ in range(items.qsize())
    ]
    assert len(set(seen)) == len(seen)
    last = dict(sorted(seen))
    assert sum(last.values()) + len(last) - len(seen) <= 40 + 2  # a getter's death loses one at most
    assert eventually(lambda: all(session.used_bytes == 0 for session in sessions()))


def put_and_die(hand_back, go):
    items = shmbroker.Queue()
    items.put("kept")
    started(get_later, items, go, hand_back)
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_child_finds_the_items_after_its_parent_was_killed():
    results, go = shmbroker.Queue(), fork.Event()
    parent = started(put_and_die, results, go)
    eventually(lambda: not parent.is_alive())
    eventually(lambda: all(c.name == "anchor" or c.pid != parent.pid for s in sessions() for c in s.clients))
    go.set()
    assert results.get(timeout=PATIENCE) == "kept"


def test_exit_handlers_and_daemon_threads_may_use_it(run):
    program = """
        import atexit, threading
        items, idle = shmbroker.Queue(), shmbroker.Queue()
        frames = shmbroker.Session("s").receiver("c")
        threading.Thread(target=idle.get, daemon=True).start()
        threading.Thread(target=frames.receive, daemon=True).start()
        items.put("last")
        atexit.register(lambda: print(items.get_nowait()))
    """
    assert run(program) == "last\n"


@pytest.mark.parametrize("maxsize", [0, 2])
def test_items_of_many_arrays_do_not_block_each_other(maxsize):
    items = shmbroker.Queue(maxsize, size="16MiB")
    item = [np.ones(1 << 20, "u1") for _ in range(6)]
    putters = [started(put_all, items, [item] * 25) for _ in range(4)]
    assert [len(items.get(timeout=PATIENCE)) for _ in range(100)] == [6] * 100
    assert joined(*putters)
    with pytest.raises(shmbroker.TooLarge):
        items.put([np.ones(1 << 20, "u1") for _ in range(17)])


def test_a_full_queue_leaves_an_allocated_array_writable():
    items = shmbroker.Queue(1)
    items.put(0)
    array = items.allocate_array(4)
    with pytest.raises(queue.Full):
        items.put_nowait(array)
    assert array.flags.writeable


def stop_inside_put(items):
    items._open_sender()
    items._offer(signal.raise_signal, signal.SIGSTOP)


def test_a_putter_that_is_stopped_holds_nobody_up_past_their_time_out():
    with shmbroker.Queue(maxsize=4) as items, shmbroker.Queue(maxsize=4) as others:
        stopped = started(stop_inside_put, items)
        try:
            os.waitid(os.P_PID, stopped.pid, os.WSTOPPED)
            with pytest.raises(queue.Full):
                items.put(1, timeout=0.01)
            with ThreadPoolExecutor(1) as pool:
                waiting = pool.submit(items.put, 2)
                others.put_nowait(3)
                stopped.kill()
                waiting.result(PATIENCE)
        finally:
            stopped.kill()
            stopped.join()
        assert (items.get_nowait(), others.get_nowait(), items.qsize()) == (2, 3, 0)
