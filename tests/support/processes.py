"""Running the scripts: as real processes, or in this one where that tests the same thing."""

import contextlib
import importlib
import io
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from utils.cli import launch

ROOT = Path(__file__).parents[2]
OLD_CPU = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "OPENBLAS_CORETYPE": "Nehalem",
    "NUMBA_CPU_NAME": "generic",
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def torchrun(processes=2, *options, port=None):
    address = ["--master-addr", "127.0.0.1", "--master-port", port or free_port()]
    return ["-m", "torch.distributed.run", "--nproc-per-node", processes, *address, *options]


def start(name, *arguments, launcher=(), env=None, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, [*launcher, ROOT / f"{name}.py", *arguments])],
        env=os.environ
        | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert status is None or process.returncode == status, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def script(name, *arguments, status=0, **options):
    return finish(start(name, *arguments, **options), status)


def call(name, *arguments, status=0):
    """Like `script`, without the seconds that a new process spends importing torch."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            launch(lambda: importlib.import_module(name).main([*map(str, arguments)]))
        except SystemExit as stop:
            code = stop.code
    assert code == status, err.getvalue()
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)
