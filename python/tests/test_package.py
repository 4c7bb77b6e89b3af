import ast
import os
import pathlib
import re
import subprocess
import sys
import textwrap

import pytest
from conftest import PATIENCE, eventually

from shmbroker import _native
from shmbroker.daemon import SYSTEM_SOCKET
from shmbroker.programs import path_of

ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture
def alone(tmp_path):
    """The environment of a program that has no daemon. Its private one must leave nothing behind."""
    if os.path.exists(SYSTEM_SOCKET):
        pytest.skip("this node has a daemon")
    folder = tmp_path / "run"
    folder.mkdir()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SHMBROKER_")}
    yield kept | {"XDG_RUNTIME_DIR": str(folder)}
    assert eventually(lambda: not os.listdir(folder))


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run_file(path, environment, *arguments):
    done = subprocess.run(
        [sys.executable, path, *arguments],
        check=False,
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_import_needs_no_numpy_and_starts_nothing(run, alone):
    heavy = {"numpy", "asyncio", "multiprocessing", "subprocess", "pickle"}
    assert run(f"import sys; print({heavy} & set(sys.modules))", env=alone) == "set()\n"
    assert (
        run("import sys; sys.modules['numpy'] = None; q = shmbroker.Queue(); q.put(1); print(q.get())")
        == "1\n"
    )


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_find_the_private_daemon_whoever_starts_it(alone, tmp_path, method):
    program = tmp_path / "program.py"
    program.write_text(
        textwrap.dedent(f"""
        import multiprocessing, subprocess, shmbroker

        def child(n):
            out = shmbroker.Session("s").sender("c", senders=2)
            out.send_object(n)
            out.drain()

        if __name__ == "__main__":
            for n in (1, 2):
                multiprocessing.get_context({method!r}).Process(target=child, args=(n,)).start()
            with shmbroker.Session("s") as session:
                print(sorted(session.receiver("c", senders=2).objects()), flush=True)
                subprocess.run([{path_of("shmctl")!r}, "show", "s"], check=True, stdout=subprocess.DEVNULL)
        """)
    )
    assert run_file(program, alone) == "[1, 2]\n"


def test_the_private_daemon_outlives_a_killed_parent_and_ends_with_its_child(start, alone):
    parent = start(
        """
        import os
        session = shmbroker.Session("s")
        if os.fork() == 0:
            session = shmbroker.Session("s")
            print()
            input()
            session.sender("c").send(b"x")
            print(bytes(session.receiver("c").receive()))
        else:
            os.wait()
        """,
        env=alone,
    )
    parent.stdout.readline()
    parent.kill()
    parent.wait()
    print(file=parent.stdin, flush=True)
    assert parent.stdout.read() == "b'x'\n"


def test_a_named_daemon_that_is_missing_is_an_error(start, alone):
    program = start("shmbroker.Session('s', connect_timeout=0)", env=alone | {"SHMBROKER_SOCKET": "/nowhere"})
    assert "NoDaemon" in program.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_programs_of_the_manual_run(alone, tmp_path, page):
    programs = [block for block in python_blocks(page) if "import shmbroker" in block]
    assert programs
    for program in programs:
        (tmp_path / "program.py").write_text(program)
        assert run_file(tmp_path / "program.py", alone)


@pytest.mark.parametrize(("name", "ending"), [("histogram", "the stream had 20000"), ("loader", "slope 3.0")])
def test_the_examples_work(alone, name, ending):
    assert ending in run_file(ROOT / "examples" / "python" / f"{name}.py", alone)


def test_the_stub_fits_the_native_module():
    for item in ast.parse((ROOT / "python/shmbroker/_native.pyi").read_text()).body:
        if isinstance(item, ast.ClassDef):
            stubbed = {method.name for method in item.body if not method.name.startswith("__")}
            assert stubbed == {
                name for name in vars(getattr(_native, item.name)) if not name.startswith("__")
            }
        elif isinstance(item, ast.FunctionDef):
            assert callable(getattr(_native, item.name))
