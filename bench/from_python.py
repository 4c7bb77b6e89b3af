"""The Python package beside its peers, between two processes that are each pinned to a core.

Every round runs each case in turn. A rate is taken at the receiver, after a warm-up, and the medians are printed.
"""

import argparse
import ctypes
import importlib.util
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import shared_memory
from typing import Any

import numpy as np

import shmbroker

Call = Callable[[], object]
#: Made before the fork. It gives two functions, which each side calls to open its end.
Setup = Callable[[], tuple[Callable[[], Call], Callable[[], Call]]]

PAYLOAD = bytes(64)
OBJECT = {"run": 7, "event": 123_456, "energy": 13.6}
LARGE = 8 << 20
DEPTH = 8  # of a queue of arrays
fork = multiprocessing.get_context("fork")


def channel() -> Any:
    name = f"bench-{os.urandom(4).hex()}"

    def sending() -> Call:
        send = shmbroker.Session(name).sender("c").send
        return lambda: send(PAYLOAD)

    def receiving() -> Call:
        receive = shmbroker.Session(name).receiver("c").receive
        return lambda: memoryview(receive())[0]

    return sending, receiving


def pyzmq() -> Any:
    zmq = importlib.import_module("zmq")
    address = f"ipc://@bench-{os.urandom(4).hex()}"

    def sending() -> Call:
        socket = zmq.Context().socket(zmq.PUSH)
        socket.connect(address)
        return lambda: socket.send(PAYLOAD)

    def receiving() -> Call:
        socket = zmq.Context().socket(zmq.PULL)
        socket.bind(address)
        return lambda: socket.recv()[0]

    return sending, receiving


def iceoryx2() -> Any:
    name = f"bench-{os.urandom(4).hex()}"

    def service() -> Any:
        iox = importlib.import_module("iceoryx2")
        iox.set_log_level(iox.LogLevel.Error)
        config = iox.config.default()
        config.global_cfg.root_path = iox.Path.new(os.environ["TMPDIR"])
        config.global_cfg.prefix = iox.FileName.new(f"bench{os.getppid()}_")
        node = (
            iox.NodeBuilder.new()
            .config(config)
            .signal_handling_mode(iox.SignalHandlingMode.Disabled)
            .create(iox.ServiceType.Ipc)
        )
        builder = node.service_builder(iox.ServiceName.new(name)).publish_subscribe(Sample)
        return builder.enable_safe_overflow(False).subscriber_max_buffer_size(1024).open_or_create()

    class Sample(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_uint8 * len(PAYLOAD)),)

    def sending() -> Call:
        publisher, sample = service().publisher_builder().create(), Sample()
        return lambda: publisher.send_copy(sample)

    def receiving() -> Call:
        receive = service().subscriber_builder().create().receive

        def spin() -> object:
            while (sample := receive()) is None:
                pass
            return sample.payload().contents.bytes[0]

        return spin

    return sending, receiving


def slots(size: int, depth: int) -> Any:
    """What users build on shared_memory: a ring of slots, and two semaphores."""
    memory = shared_memory.SharedMemory(create=True, size=size * depth)
    memory.unlink()
    free, used = fork.Semaphore(depth), fork.Semaphore(0)
    data, place = bytes(size), 0

    def send() -> None:
        nonlocal place
        free.acquire()
        memory.buf[place : place + size] = data  # type: ignore[index]
        place = (place + size) % (size * depth)
        used.release()

    def receive() -> object:
        nonlocal place
        used.acquire()
        first = memory.buf[place]  # type: ignore[index]
        place = (place + size) % (size * depth)
        free.release()
        return first

    return lambda: send, lambda: receive


def through(make: Callable[[], Any], item: Callable[[Any], object], **how: float) -> Setup:
    def setup() -> Any:
        queue = make()
        return lambda: lambda: queue.put(item(queue), **how), lambda: lambda: queue.get(**how)

    return setup


def faster_fifo(size: int) -> Callable[[], Any]:
    return lambda: importlib.import_module("faster_fifo").Queue(size)


def filled(queue: Any) -> object:
    array = queue.allocate_array(LARGE, np.uint8)
    array.fill(1)
    return array


@dataclass
class Case:
    name: str
    setup: Setup
    needs: str = "shmbroker"


def small_queues(item: object) -> list[Case]:
    return [
        Case("multiprocessing.Queue", through(lambda: fork.Queue(30_000), lambda _: item)),
        Case("faster-fifo", through(faster_fifo(1 << 20), lambda _: item, timeout=60), "faster_fifo"),
        Case("shmbroker.Queue", through(shmbroker.Queue, lambda _: item)),
        Case("shmbroker.Queue(maxsize=1000)", through(lambda: shmbroker.Queue(1000), lambda _: item)),
    ]


def suites() -> dict[str, list[Case]]:
    array = np.ones(LARGE, np.uint8)

    def ours() -> Any:
        return shmbroker.Queue(DEPTH)

    return {
        "messages": [
            *small_queues(PAYLOAD)[:2],
            Case("shared_memory and semaphores", lambda: slots(len(PAYLOAD), 1024)),
            Case("pyzmq", pyzmq, "zmq"),
            Case("iceoryx2", iceoryx2, "iceoryx2"),
            Case("shmbroker", channel),
        ],
        "objects": small_queues(OBJECT),
        "arrays": [
            Case("multiprocessing.Queue", through(lambda: fork.Queue(DEPTH), lambda _: array)),
            Case(
                "faster-fifo", through(faster_fifo(DEPTH * LARGE), lambda _: array, timeout=60), "faster_fifo"
            ),
            Case("shared_memory and semaphores", lambda: slots(LARGE, DEPTH)),
            Case("shmbroker.Queue", through(ours, lambda _: array)),
            Case("allocate_array, filled", through(ours, filled)),
            Case("allocate_array, not filled", through(ours, lambda q: q.allocate_array(LARGE, np.uint8))),
        ],
    }


def measure(setup: Setup, seconds: float) -> float:
    sending, receiving = setup()
    cores = sorted(os.sched_getaffinity(0))
    reader, writer = fork.Pipe(False)

    def send() -> None:
        os.sched_setaffinity(0, cores[:1])
        call = sending()
        while True:
            call()

    def receive() -> None:
        os.sched_setaffinity(0, cores[-1:])
        call = receiving()
        call()
        step = 1
        for span in (seconds / 2, seconds):
            count, start = 0, time.perf_counter()
            while (passed := time.perf_counter() - start) < span:
                for _ in range(step):
                    call()
                count += step
            step = max(count // 100, 1)
        writer.send(count / passed)
        time.sleep(60)

    sides = [fork.Process(target=side) for side in (receive, send)]
    try:
        for side in sides:
            side.start()
        if not reader.poll(60):
            raise RuntimeError("a case has hung")
        return float(reader.recv())
    finally:
        for side in sides:
            side.kill()
            side.join()
        for name in os.listdir("/dev/shm"):  # what iceoryx2 leaves after a kill
            if name.startswith(f"bench{os.getpid()}_"):
                os.unlink(f"/dev/shm/{name}")


def import_seconds() -> float:
    program = "import time; start = time.perf_counter(); import shmbroker; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=suites())
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each measurement")
    arguments = parser.parse_args()
    for title, listed in suites().items():
        if arguments.suite not in (None, title):
            continue
        cases = [case for case in listed if importlib.util.find_spec(case.needs)]
        rounds = [[measure(case.setup, arguments.seconds) for case in cases] for _ in range(arguments.rounds)]
        print(f"{title:32}{'a second':>12}{'lowest':>12}{'highest':>12}{'ratio':>9}")
        for case, rates in zip(cases, zip(*rounds, strict=True), strict=True):
            ratio = statistics.median(rate / each[0] for rate, each in zip(rates, rounds, strict=True))
            print(
                f"  {case.name:30}{statistics.median(rates):12,.0f}{min(rates):12,.0f}{max(rates):12,.0f}{ratio:9.1f}"
            )
    print(
        f"import shmbroker: {1000 * statistics.median(import_seconds() for _ in range(arguments.rounds)):.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder
        main()
