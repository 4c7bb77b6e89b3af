"""FairMQ's benchmark sampler and sink from PATH, on its own shmem transport and on ours.

It runs under `shmctl run --fairmq`. Each device is pinned to a core, every round runs each case in turn on both
transports, and the medians are printed.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTS = ["--multipart", "true"]
#: The options of the sampler, and those of the sink.
RATES = {
    "64 B": (["--msg-size", "64"], []),
    "1 MiB": (["--msg-size", "1048576"], []),
    "1 part of 64 B": (["--msg-size", "64", *PARTS], PARTS),
    "1 part of 1 MiB": (["--msg-size", "1048576", *PARTS], PARTS),
    "4 parts of 64 B": (["--msg-size", "64", "--num-parts", "4", *PARTS], PARTS),
    "4 parts of 1 MiB": (["--msg-size", "1048576", "--num-parts", "4", *PARTS], PARTS),
}
PACED = ["--msg-size", "1000000", "--msg-rate", "2500"]
#: It holds two full queues of the largest messages, so that no allocation fails.
SEGMENT = 10 << 30
#: Seconds, in which we commit the pages of a queue. FairMQ commits none, since the sampler writes nothing.
WARM_UP = 3

Device = subprocess.Popen[str]


def line_with(device: Device, pattern: str) -> re.Match[str]:
    for line in device.stdout or ():
        if found := re.search(pattern, line):
            return found
    raise SystemExit(f"a device has ended before it said {pattern!r}; run it by hand: {device.args!r}")


@contextmanager
def running(command: list[str], core: int, is_ours: bool) -> Iterator[Device]:
    environment = {name: value for name, value in os.environ.items() if is_ours or name != "LD_PRELOAD"}
    pinned = ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[core]), *command]
    with subprocess.Popen(pinned, env=environment, stdout=subprocess.PIPE, text=True) as device:
        try:
            line_with(device, "Starting (sink|the benchmark)")
            yield device
        finally:
            device.send_signal(signal.SIGINT)
            device.communicate()


@contextmanager
def pair(sending: list[str], receiving: list[str], is_ours: bool) -> Iterator[tuple[Device, Device]]:
    with tempfile.TemporaryDirectory() as folder:
        common = ["--transport", "shmem", "--control", "static", "--severity", "info", "--color", "false"]
        common += [
            "--session",
            Path(folder).name,
            "--shm-segment-size",
            str(SEGMENT),
            "--shm-monitor",
            "false",
        ]
        channel = f"name=data,address=ipc://{folder}/data,rateLogging=1"
        sink = ["fairmq-sink", "--id", "sink", "--channel-config", f"{channel},type=pull,method=bind"]
        sampler = [
            "fairmq-bsampler",
            "--id",
            "sampler",
            "--channel-config",
            f"{channel},type=push,method=connect",
        ]
        with (
            running(sink + common + receiving, 1, is_ours) as receiver,
            running(sampler + common + sending, 0, is_ours) as sender,
        ):
            yield sender, receiver


def rate(case: str, seconds: int, is_ours: bool) -> float:
    """Millions of messages a second, as the sink logs them each second."""
    with pair(*RATES[case], is_ours) as (_, sink):
        rates = [float(line_with(sink, r" in: (\S+) ")[1]) for _ in range(WARM_UP + seconds)]
        return statistics.median(rates[WARM_UP:]) / 1e6


def cpu_seconds(devices: tuple[Device, Device]) -> float:
    files = [file for device in devices for file in Path(f"/proc/{device.pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def load(seconds: int, is_ours: bool) -> float:
    """Percent of a core, for both devices together."""
    with pair(PACED, [], is_ours) as devices:
        time.sleep(WARM_UP)
        before = cpu_seconds(devices)
        time.sleep(seconds)
        return 100 * (cpu_seconds(devices) - before) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    given = parser.parse_args()
    figures: dict[tuple[str, bool], list[float]] = {}
    cpu = "CPU at 2.5 GB/s, %"
    for _ in range(given.rounds):
        for case in [*RATES, cpu]:
            for is_ours in (False, True):
                figure = load(given.seconds, is_ours) if case == cpu else rate(case, given.seconds, is_ours)
                figures.setdefault((case, is_ours), []).append(figure)
    print(f"{'millions a second':24}{'FairMQ':>10}{'shmbroker':>10}{'ratio':>8}")
    for case in [*RATES, cpu]:
        theirs, ours = (statistics.median(figures[case, is_ours]) for is_ours in (False, True))
        print(f"{case:24}{theirs:10.2f}{ours:10.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
