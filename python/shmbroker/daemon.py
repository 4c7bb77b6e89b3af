"""Finds the daemon, and starts a private one if none is named or running.

The import chooses that one's socket and puts it into the environment, so that a program and its children
agree on it whichever needs it first. Each keeps a connection, and the daemon ends with the last of those.
"""

import os
import threading
import time

from . import _native
from .errors import DaemonLost, NoDaemon, PermissionDenied
from .programs import path_of

SYSTEM_SOCKET = "/run/shmbroker/control"
NAMED = "SHMBROKER_SOCKET"
PRIVATE = "SHMBROKER_PRIVATE_SOCKET"
START_SECONDS = 5.0


def choose_private_socket() -> str:
    bases = (os.environ.get(name, "") for name in ("XDG_RUNTIME_DIR", "TMPDIR"))
    base = next((base for base in bases if os.path.isabs(base) and os.access(base, os.W_OK)), "/tmp")
    return os.path.join(base, f"shmbroker-{os.urandom(8).hex()}", "control")


_own_socket = os.environ.setdefault(PRIVATE, choose_private_socket())
_connections: dict[str, _native.Node] = {}
_lock = threading.RLock()


def _forget_parent() -> None:
    global _lock
    _lock = threading.RLock()
    _connections.clear()


os.register_at_fork(after_in_child=_forget_parent)


def _connect(socket: str) -> _native.Node | None:
    try:
        return _native.Node({"socket": socket, "connect_timeout": 0})
    except (NoDaemon, DaemonLost):
        return None


def _start(socket: str) -> tuple[_native.Node | None, str]:
    """Gives a connection, or else what the daemon has said. It may have lost against a sibling's."""
    import socket as sockets
    import subprocess

    folder = os.path.dirname(socket)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.geteuid():
        raise PermissionDenied(f"{folder!r} belongs to another user; unset {PRIVATE} and {NAMED}")
    ours, theirs = sockets.socketpair()
    # Its log ends here. If it kept our standard error, whoever reads that would wait for the daemon's end.
    log, their_log = os.pipe()
    with ours, open(log, errors="replace") as complaints:
        with theirs, open(their_log, "w"):
            daemon = [path_of("shmbrokerd"), "--socket", socket, "--stay-while-used", "--supervisor-fd", "1"]
            # By way of a shell, so that it is no child for this program to wait for.
            subprocess.run(
                ["/bin/sh", "-c", 'unset NOTIFY_SOCKET LISTEN_FDS; "$@" &', "sh", *daemon],
                stdin=subprocess.DEVNULL,
                stdout=theirs.fileno(),
                stderr=their_log,
                cwd="/",
                start_new_session=True,
                check=True,
            )
        ours.settimeout(None)
        return (_connect(socket), "it ended at once") if ours.recv(1) else (None, complaints.read().strip())


def _reach(socket: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    node = _connect(socket)
    while node is None:
        node, complaint = _start(socket)
        if node is None and time.monotonic() > deadline:
            raise NoDaemon(f"cannot start a private daemon: {complaint}")
        if node is None:
            time.sleep(0.02)
            node = _connect(socket)
    _connections[socket] = node


def find(given: object) -> object:
    """The value for the option `socket`. If it is the private daemon's, that is running."""
    private = os.environ.get(PRIVATE) or _own_socket
    socket = given or os.environ.get(NAMED)
    if not socket and not os.path.exists(private) and _connect(SYSTEM_SOCKET):
        return SYSTEM_SOCKET
    if socket and socket != private:
        return socket
    with _lock:
        _reach(private)
    if not given:
        os.environ[NAMED] = os.environ[PRIVATE] = private  # for children that are not Python
    return private
