"""The daemon and the command line that come with the package."""

import os
import sys
from typing import NoReturn

from . import _native


def path_of(program: str) -> str:
    return os.path.join(os.path.dirname(_native.__file__), "bin", program)


def become(program: str) -> NoReturn:
    import signal

    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(path_of(program), [program, *sys.argv[1:]])


def shmctl() -> NoReturn:
    become("shmctl")


def shmbrokerd() -> NoReturn:
    become("shmbrokerd")
