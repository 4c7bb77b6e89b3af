"""Loader processes fill batches in shared memory, and a training loop reads them where they lie.

One loader is killed on the way, and the training goes on with the others.
"""

import multiprocessing

import numpy as np
from numpy.typing import NDArray

import shmbroker

Batch = dict[str, NDArray[np.float32]]
STEPS = 300


def load(batches: shmbroker.Queue[Batch], seed: int) -> None:
    noise = np.random.default_rng(seed)
    while True:
        x = batches.allocate_array(65_536, np.float32)
        y = batches.allocate_array(65_536, np.float32)
        noise.standard_normal(dtype=np.float32, out=x)  # a real loader would read and decode files here
        np.multiply(x, 3, out=y)
        batches.put({"x": x, "y": y})


def main() -> None:
    batches: shmbroker.Queue[Batch] = shmbroker.Queue(maxsize=8)
    loaders = [multiprocessing.Process(target=load, args=(batches, seed), daemon=True) for seed in range(3)]
    for loader in loaders:
        loader.start()

    slope = 0.0
    for step in range(STEPS):
        batch = batches.get()  # torch.from_dlpack(batch["x"]) would copy nothing either
        slope -= 0.1 * float(np.mean((slope * batch["x"] - batch["y"]) * batch["x"]))
        if step == STEPS // 2:
            loaders[0].kill()
    print(f"slope {slope:.3f} after {STEPS} batches")


if __name__ == "__main__":
    main()
