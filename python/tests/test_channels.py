import multiprocessing
import os
import pathlib
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import PATIENCE, comes_to_wait, eventually, inspect

import shmbroker
from shmbroker.programs import path_of

ROOT = pathlib.Path(__file__).parents[2]


def test_messages_and_bytes_arrive_in_order_until_the_stream_ends(ends):
    out, receiver = ends
    message = out.allocate(3)
    np.frombuffer(message, np.uint8)[:] = 7
    with out:
        for data in (message, b"", bytearray(b"ab"), memoryview(b"abcdef")[::2], np.arange(2, dtype="<u2")):
            out.send(data)
    assert [bytes(message) for message in receiver] == [b"\7\7\7", b"", b"ab", b"ace", b"\0\0\1\0"]
    assert inspect().live_messages == 0


def test_outcomes_are_exceptions(ends):
    out, receiver = ends
    with pytest.raises(TimeoutError):
        receiver.receive(timeout=0.01)
    with pytest.raises(shmbroker.TooLarge, match="raise its size"):
        out.allocate(1 << 30)
    with pytest.raises(TypeError, match="send_object"):
        out.send("text")
    out.finish(timeout=1)
    assert out.undelivered == 0
    with pytest.raises(shmbroker.EndOfStream):
        receiver.receive()
    with pytest.raises(shmbroker.Closed):
        out.send(b"late")


def test_an_exception_aborts_the_stream(ends):
    out, receiver = ends
    with pytest.raises(KeyError), out:
        raise KeyError
    with pytest.raises(shmbroker.PeerLost):
        list(receiver)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("", shmbroker.EndOfStream),
        ("raise KeyError", shmbroker.PeerLost),
        ("import os; os.kill(os.getpid(), 9)", shmbroker.PeerLost),
    ],
)
def test_a_program_that_ends_leaves_its_messages_and_says_how(session, start, ending, outcome):
    receiver = session.receiver("c")
    start(f"out = shmbroker.Session('s').sender('c'); out.send(b'1')\n{ending}").wait(PATIENCE)
    assert bytes(receiver.receive(PATIENCE)) == b"1"
    with pytest.raises(outcome):
        receiver.receive(PATIENCE)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"capcity": 1}, 'did you mean "capacity"'),
        ({"pattern": "brodcast"}, 'did you mean "broadcast"'),
        ({"capacity": -1}, '"capacity": it cannot be -1'),
        ({"tap": "no"}, "True or False"),
    ],
)
def test_a_bad_option_is_named(session, options, text):
    with pytest.raises(ValueError, match=text):
        session.sender("c", **options)


def test_options_take_enumerators_text_and_none(session):
    out = session.sender(
        "c", pattern=shmbroker.Pattern.broadcast, wait="block", capacity=np.int64(4), type=None
    )
    assert out.pattern == shmbroker.Pattern.broadcast
    assert (inspect().channels[0].capacity, session.size) == (4, 256 << 20)


def test_a_message_that_was_not_sent_stays_the_callers(session):
    out = session.sender("c", capacity=1)
    out.send(b"fills")
    first, second = out.allocate_batch(2, 2)
    first.write(b"ab")
    for data in (first, [first, b"x", second]):
        with pytest.raises(TimeoutError):
            out.send(data, timeout=0.01)
    with pytest.raises(shmbroker.Closed):
        out.send([second, second], timeout=0)
    assert (bytes(first), first.is_writable, second.size) == (b"ab", True, 2)


def test_parts_are_joined_shown_and_split(ends):
    out, receiver = ends
    whole = out.allocate(4)
    whole.write(b"abcd")
    out.send([b"head", whole.slice(1, 2), b""])
    message = receiver.receive()
    assert ([bytes(part) for part in message.parts()], message.total_size) == ([b"head", b"bc", b""], 6)
    parts = message.split()
    assert not message
    assert shmbroker.Message.join(parts[:2]).part_count == 2


def test_marks_come_between_the_messages(session):
    receiver = session.receiver("c", marks=True)
    with session.sender("c") as out:
        out.send(b"a")
        out.mark(42)
        out.send(b"b")
    assert len(receiver.receive_batch(8)) == 1
    with pytest.raises(shmbroker.Mark) as mark:
        receiver.receive()
    assert (mark.value.number, [bytes(message) for message in receiver]) == (42, [b"b"])


def test_a_request_gets_its_reply(session):
    out, receiver = session.sender("c", pattern="request"), session.receiver("c")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(out.request, b"ping")
        assert receiver.reply(bytes(receiver.receive()).upper())
        assert bytes(reply.result(PATIENCE)) == b"PING"


def test_a_killed_workers_message_is_redelivered(session, start):
    out = session.sender("c", redeliver=1)
    out.send(b"job")
    worker = start("held = shmbroker.Session('s').receiver('c'); m = held.receive(); print(); input()")
    worker.stdout.readline()
    worker.kill()
    message = session.receiver("c").receive(PATIENCE)
    assert (bytes(message), message.redeliveries, message.is_writable) == (b"job", 1, False)


def test_blocks_of_a_region_come_back(ends, session):
    out, receiver = ends
    returned = []
    with session.create_region("1MiB", returned.extend, name="card") as region:
        memoryview(region)[64:66] = b"hi"
        out.send(region.message(64, 2, hint=9))
        assert region.outstanding() == [(64, 2, 9)]
        assert bytes(receiver.receive()) == b"hi"
        assert region.poll(PATIENCE) == returned == [shmbroker.Block(64, 2, 9)]


def test_a_poller_and_select_see_a_message(ends):
    out, receiver = ends
    poller = shmbroker.Poller()
    poller.add(receiver, "tag")
    with pytest.raises(TimeoutError):
        receiver.receive(0)
    assert poller.wait(0) == []
    out.send(b"x")
    assert poller.wait(PATIENCE) == ["tag"]
    assert select.select([receiver], [], [], PATIENCE)[0] == [receiver]


@pytest.mark.parametrize(
    "call",
    [
        "s.receiver('c').receive()",
        "s.receiver('c', wait='spin').receive()",
        "held = s.allocate(3 << 20); s.sender('c').allocate(3 << 20)",
        "out = s.sender('c', capacity=1); out.send(b''); out.send(b'')",
        "s.sender('c', pattern='request').request(b'')",
        "s.create_region(4096).poll(None)",
    ],
)
def test_ctrl_c_ends_a_wait(start, call):
    process = start(f"s = shmbroker.Session('s', size='4MiB'); print(); {call}")
    process.stdout.readline()
    eventually(lambda: inspect().waiters)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]


def test_ctrl_c_ends_a_wait_for_a_daemon_that_is_stopped(start, daemon):
    process = start("s = shmbroker.Session('s'); print(); input(); print(); s.sender('c')")
    process.stdout.readline()
    daemon.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    eventually(lambda: ") S " in pathlib.Path(f"/proc/{process.pid}/stat").read_text())
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]


def test_a_wait_goes_on_after_a_signal_handler_that_uses_the_sdk(start):
    process = start("""
        import signal
        s = shmbroker.Session('s')
        out, receiver = s.sender('c'), s.receiver('c')
        signal.signal(signal.SIGUSR1, lambda *_: out.send(b'from the handler'))
        signal.signal(signal.SIGUSR2, lambda *_: receiver.close())
        print(bytes(receiver.receive()))
        receiver.receive()
        """)
    comes_to_wait("message")
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "b'from the handler'\n"
    comes_to_wait("message")
    process.send_signal(signal.SIGUSR2)
    assert "Closed" in process.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize(
    ("ender", "error"), [("close", shmbroker.Closed), ("interrupt", shmbroker.Interrupted)]
)
def test_another_thread_can_look_at_a_waiting_receiver_and_end_its_wait(ends, ender, error):
    _, receiver = ends
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(receiver.receive)
        comes_to_wait("message")
        assert receiver.senders == 1
        getattr(receiver, ender)()
        with pytest.raises(error):
            waiting.result(PATIENCE)


def test_threads_share_a_sender_and_a_receiver(session):
    out, receiver = session.sender("c", capacity=8), session.receiver("c")
    with ThreadPoolExecutor(8) as pool:
        taken = [pool.submit(lambda: [bytes(receiver.receive()) for _ in range(500)]) for _ in range(4)]
        list(pool.map(lambda n: [out.send(b"%d %d" % (n, i)) for i in range(500)], range(4)))
        assert len({message for some in taken for message in some.result(PATIENCE)}) == 2000


def test_a_thread_that_waits_for_memory_lets_another_send(session):
    out, receiver = session.sender("c"), session.receiver("c")
    held = out.allocate(200 << 20)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(out.allocate, 200 << 20)
        comes_to_wait("memory")
        out.send(held)
        receiver.receive().release()
        assert waiting.result(PATIENCE).size == 200 << 20


def test_a_program_ends_cleanly_while_its_daemon_threads_wait(run):
    assert not run("""
        import threading
        s = shmbroker.Session('s', size='4MiB')
        held = s.allocate(3 << 20)
        def busy(out, receiver):
            while True:
                out.send(bytes(1 << 10))
                receiver.receive()
        def quietly(call, *arguments):
            try:
                call(*arguments)
            except shmbroker.Closed:
                pass
        for call in [(s.receiver('a').receive,), (s.allocate, 3 << 20), (busy, s.sender('b'), s.receiver('b'))]:
            threading.Thread(target=quietly, args=call, daemon=True).start()
        while len(shmbroker.Node().session('s').waiters) < 2:
            pass
        """)


def test_callbacks_are_called():
    lines, ranges = [], []
    with shmbroker.Session(
        "s", on_log=lines.append, on_map=ranges.append, channel_config="name=c,tipe=push"
    ) as s:
        s.allocate(1).release()
    assert 'did you mean "type"' in lines[0]
    assert (ranges[0].is_writable, ranges[0].is_region) == (True, False)


def test_a_channel_runs_over_a_network(tmp_path):
    address = f"name=c,transport=zeromq,address=ipc://{tmp_path}/c"
    with (
        shmbroker.Session("s", channel_config=address + ",type=pull,method=bind") as near,
        shmbroker.Session("s", channel_config=address + ",type=push,method=connect") as far,
    ):
        receiver, out = near.receiver("c"), far.sender("c")
        out.send_object({"a": np.arange(5)})
        assert receiver.receive_object(PATIENCE)["a"].sum() == 10
        assert out.transport == "zeromq"


def test_a_node_creates_shows_and_purges():
    with shmbroker.Node() as node:
        node.create("kept", size="8M")
        assert [(s.name, s.size_bytes, s.is_persistent) for s in node.sessions()] == [("kept", 8 << 20, True)]
        assert node.info().version == shmbroker.__version__
        node.purge("kept")
        with pytest.raises(shmbroker.NotFound):
            node.session("kept")


def test_python_and_cpp_share_a_channel(session):
    data = os.urandom(100_000)
    receiver = session.receiver("c")
    command = [path_of("shmctl"), "send", "s", "c", "--chunk", "4k"]
    sending = threading.Thread(target=subprocess.run, args=[command], kwargs={"input": data, "check": True})
    sending.start()
    assert b"".join(map(bytes, receiver)) == data
    sending.join()


def test_a_recording_is_read_up_to_its_cut(session, tmp_path):
    path = tmp_path / "run.mcap"
    out = session.sender("c", pattern="broadcast")
    with subprocess.Popen([path_of("shmctl"), "record", "s", "c", "--out", path, "--lossless"]):
        eventually(lambda: inspect().channels[0].taps)
        out.send([b"a", b"bc"])
        out.mark(7)
        out.send(b"last")
        out.close()
    recording = shmbroker.Recording(path)
    assert [(e.channel, e.parts, e.mark) for e in recording] == [
        ("c", [b"a", b"bc"], None),
        ("c", [], 7),
        ("c", [b"last"], None),
    ]
    assert (recording.channels["c"]["pattern"], recording.missed, recording.is_cut_off) == (
        "broadcast",
        {"c": 0},
        False,
    )
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(b"last") + 2])
    assert (len(list(recording)), recording.is_cut_off) == (2, True)
    with pytest.raises(shmbroker.BadRecording, match=r"README\.md' is no MCAP file"):
        shmbroker.Recording(ROOT / "README.md")


def test_parts_that_never_fit_together_are_refused(session):
    with pytest.raises(shmbroker.TooLarge):
        session.sender("c").send([bytes(100 << 20)] * 3)


def send_and_end(status):
    global kept
    kept = shmbroker.Session("s").sender("c")
    kept.send(b"1")
    sys.exit(status)


@pytest.mark.parametrize("status", [0, 1])
def test_a_forked_process_ends_its_streams_as_a_program_does(session, status):
    frames = session.receiver("c")
    child = multiprocessing.get_context("fork").Process(target=send_and_end, args=(status,))
    child.start()
    child.join()
    assert bytes(frames.receive()) == b"1"
    with pytest.raises(shmbroker.PeerLost if status else shmbroker.EndOfStream):
        frames.receive()
