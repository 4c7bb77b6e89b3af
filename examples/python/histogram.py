"""A live histogram of a running stream. It is a tap, so the stream loses nothing to it and never waits for it.

histogram.py SESSION CHANNEL    watches a channel of arrays
histogram.py                    makes up a detector and its reconstruction, and watches those
"""

import multiprocessing
import sys
import time

import numpy as np
from numpy.typing import NDArray

import shmbroker

EDGES = np.linspace(0, 100, 11)
FRAMES = 20_000


def detector() -> None:
    noise = np.random.default_rng(1)
    with shmbroker.Session("daq") as session:
        out = session.sender("energies")
        for _ in range(FRAMES):
            energies = out.allocate_array(256, np.float32)
            energies[:] = noise.normal(55, 12, energies.shape)
            out.send_array(energies)
        out.drain()


def reconstruction() -> None:
    with shmbroker.Session("daq") as session:
        print(f"the stream had {sum(1 for _ in session.receiver('energies'))} frames", flush=True)


def draw(counts: NDArray[np.int64], missed: int) -> None:
    print("\033[H\033[J" if sys.stdout.isatty() else "", end="")
    for low, count in zip(EDGES, counts, strict=False):
        print(f"{low:5.0f} {'#' * int(60 * count / max(counts.max(), 1))}")
    print(f"{counts.sum()} entries; {missed} samples were missed", flush=True)


def watch(tap: shmbroker.Receiver) -> None:
    counts = np.zeros(len(EDGES) - 1, np.int64)
    next_drawing = 0.0
    try:
        while True:
            counts += np.histogram(tap.receive_array(), EDGES)[0]
            if time.monotonic() > next_drawing:
                draw(counts, tap.missed)
                next_drawing = time.monotonic() + 0.5
    except (shmbroker.EndOfStream, shmbroker.PeerLost, KeyboardInterrupt):
        draw(counts, tap.missed)


def main() -> None:
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    name, channel = sys.argv[1:] or ("daq", "energies")
    with shmbroker.Session(name) as session:
        tap = session.receiver(channel, tap=True, every=20, await_channel=True)
        for stage in () if sys.argv[1:] else (reconstruction, detector):
            multiprocessing.Process(target=stage).start()
        watch(tap)


if __name__ == "__main__":
    main()
