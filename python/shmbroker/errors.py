"""Every exception of the package. Its text says what happened and what to do."""


class Error(Exception):
    """The base of them all. `errc` is the name that C++ gives the cause."""

    errc = ""


class InvalidArgument(Error, ValueError):
    """A bad name, size or option."""

    errc = "invalid_argument"


class NoDaemon(Error, ConnectionError):
    """No daemon answered in time."""

    errc = "no_daemon"


class DaemonLost(Error, ConnectionError):
    """The daemon has ended, and the session with it."""

    errc = "daemon_lost"


class VersionMismatch(Error):
    """The daemon or a peer is of a release that lacks what was asked for."""

    errc = "version_mismatch"


class ProtocolError(Error):
    """A control message was malformed."""

    errc = "protocol_error"


class NotFound(Error, LookupError):
    """There is no such session, channel, user or group."""

    errc = "not_found"


class PermissionDenied(Error, PermissionError):
    """The session or the daemon is not open to this user."""

    errc = "permission_denied"


class Conflict(Error):
    """An option differs from the existing session, channel or region."""

    errc = "conflict"


class InUse(Error):
    """The session has clients, the region has a creator, or the address is taken."""

    errc = "in_use"


class TooLarge(Error):
    """The allocation can never fit."""

    errc = "too_large"


class OutOfMemory(Error):
    """The memory is in use, or the kernel has none."""

    errc = "out_of_memory"


class LimitExceeded(Error):
    """A quota, the budget or a fixed limit is used up."""

    errc = "limit_exceeded"


class ReadOnly(Error):
    """The message is not writable, or the client is read-only."""

    errc = "read_only"


class Closed(Error, ValueError):
    """The object was closed, or the message was sent or released."""

    errc = "closed"


class Interrupted(Error):
    """interrupt() was called, on the session or on this object."""

    errc = "interrupted"


class Timeout(Error, TimeoutError):
    """The time-out has passed."""

    errc = "timeout"


class EndOfStream(Error, EOFError):
    """Every sender has closed, and the channel is drained."""

    errc = "end_of_stream"


class PeerLost(Error):
    """A peer died or aborted, so the stream may be cut off."""

    errc = "peer_lost"


class Forked(Error):
    """The object belongs to the parent of this process."""

    errc = "forked"


class Purged(Error):
    """The session was purged by force."""

    errc = "purged"


class Corrupt(Error):
    """The session's control memory was overwritten."""

    errc = "corrupt"


class SystemFailure(Error, OSError):
    """A system call failed."""

    errc = "system"


class Unavailable(Error):
    """The machine lacks the huge pages, NUMA node, locking or plugin that was asked for."""

    errc = "unavailable"


class Unreachable(Error):
    """Nobody has answered at a channel's network address."""

    errc = "unreachable"


class Mark(Error):
    """Every sender has set a mark. Only a receiver with `marks=True` gets it, and can go on receiving."""

    errc = "mark"

    @property
    def number(self) -> int:
        return int(self.args[0])


class BadRecording(Error):
    """The file is damaged, compressed or no recording."""


class CopyWarning(RuntimeWarning):
    """A large message was copied, because a view could have changed it after its send."""


BY_ERRC = {kind.errc: kind for kind in Error.__subclasses__()}
