import asyncio
import contextlib
import random
import threading

import numpy as np
import pytest
from conftest import PATIENCE, inspect

import shmbroker


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def test_a_stream_flows_through_a_small_queue_and_little_memory_with_no_thread():
    async def main(out, receiver):
        async def produce():
            with out:
                for n in range(200):
                    message = await out.allocate_async(1 << 20 if n % 2 else 1)
                    message.write(bytes([n]))
                    await out.send_async(message)

        async def consume():
            return [memoryview(message)[0] async for message in receiver]

        _, got = await asyncio.gather(produce(), consume())
        assert threading.active_count() == 1
        return got

    with shmbroker.Session("s", size="4MiB") as session:
        assert run(main(session.sender("c", capacity=4), session.receiver("c"))) == list(range(200))


def test_objects_arrays_and_blocks(ends, session):
    out, receiver = ends

    async def main():
        array = await out.allocate_array_async(3, int)
        array[:] = 4
        await out.send_object_async({"a": array, "b": np.ones(2)})
        await out.send_array_async(array)
        assert (await receiver.receive_object_async())["a"].ctypes.data == array.ctypes.data
        assert (await receiver.receive_array_async()).tolist() == [4, 4, 4]
        with pytest.raises(TimeoutError):
            await receiver.receive_async(timeout=0.01)
        region = session.create_region(4096)
        block = region.message(0, 8)
        asyncio.get_running_loop().call_soon(block.release)
        return await region.poll_async()

    assert run(main()) == [(0, 8, 0)]


def test_cancellation_loses_and_doubles_nothing(session):
    out, receiver = session.sender("c", capacity=2), session.receiver("c")
    choose = random.Random(1)

    async def harassed(make):
        while True:
            task = asyncio.ensure_future(make())
            for _ in range(choose.randrange(4)):
                await asyncio.sleep(0)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                return await task

    async def produce():
        for n in range(300):
            message = out.allocate(2)
            message.write(n.to_bytes(2, "big"))
            await harassed(lambda message=message: out.send_async(message))

    async def consume():
        return [int.from_bytes(await harassed(receiver.receive_async), "big") for _ in range(300)]

    async def main():
        return (await asyncio.gather(produce(), consume()))[1]

    assert run(main()) == list(range(300))
    assert inspect().live_messages == 0


def test_tasks_share_a_receiver_and_a_close_ends_them(ends):
    out, receiver = ends

    async def main():
        tasks = [asyncio.ensure_future(receiver.receive_async()) for _ in range(3)]
        await out.send_async(b"x")
        (done,), waiting = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        receiver.close()
        errors = await asyncio.gather(*waiting, return_exceptions=True)
        return bytes(done.result()), [type(error) for error in errors]

    assert run(main()) == (b"x", [shmbroker.Closed] * 2)
