"""Each test has a real daemon of its own, which must have no session left at the end."""

import gc
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time

import pytest

import shmbroker
from shmbroker.programs import path_of

PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return True


def inspect(name="s"):
    with shmbroker.Node() as node:
        return node.session(name)


def sessions():
    with shmbroker.Node() as node:
        return node.sessions()


def comes_to_wait(reason):
    return eventually(lambda: any(waiter.reason == reason for s in sessions() for waiter in s.waiters))


@pytest.fixture(autouse=True)
def daemon(monkeypatch):
    ours, theirs = socket.socketpair()
    path = os.path.join(tempfile.mkdtemp(), "control")
    with theirs:
        process = subprocess.Popen(
            [path_of("shmbrokerd"), "--socket", path, "--supervisor-fd", "1"], stdout=theirs
        )
    assert ours.recv(1)
    monkeypatch.setenv("SHMBROKER_SOCKET", path)
    yield process
    try:
        for child in multiprocessing.active_children():
            child.kill()
            child.join()
        process.send_signal(signal.SIGCONT)
        gc.collect()
        assert eventually(lambda: not sessions())
    finally:
        ours.shutdown(socket.SHUT_RDWR)
        ours.close()
        assert process.wait(PATIENCE) == 0


@pytest.fixture
def session(daemon):
    with shmbroker.Session("s", size="256MiB") as opened:
        yield opened


@pytest.fixture(params=["ring", "zeromq"])
def ends(request, session):
    return session.sender("c", link=request.param), session.receiver("c")


@pytest.fixture
def start(daemon):
    """Starts a Python program, with shmbroker imported."""
    started = []

    def start(program, **how):
        command = [sys.executable, "-u", "-c", "import shmbroker\n" + textwrap.dedent(program)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **pipes, **how))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Gives the output of a program that must succeed in silence."""

    def run(program, **how):
        process = start(program, **how)
        output, errors = process.communicate(timeout=PATIENCE)
        assert (process.returncode, errors) == (0, "")
        return output

    return run
