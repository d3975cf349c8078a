"""Servers on this machine, for the length of a test."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def warm_commands(folder: Path):
    """Puts into the folder two commands that start at once: `awe-spec`, and `warm-python SCRIPT`."""
    script = Path(__file__).with_name("warm_commands.py")
    installed = str(Path(sys.executable).with_name("awe-spec"))
    for name, program in (("awe-spec", [installed]), ("warm-python", [])):
        command = shlex.join([sys.executable, "-I", "-S", str(script), str(folder), *program])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    server = subprocess.Popen([sys.executable, script], cwd=folder, env=environment, start_new_session=True)
    try:
        while not (folder / "socket").exists():
            assert server.poll() is None
            time.sleep(0.05)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def mlflow_ui(folder):
    """`mlflow ui` in a folder, with no option that says where the data is."""
    import requests

    port = free_port()
    command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(
        command, cwd=folder, env=environment, start_new_session=True, stdout=subprocess.DEVNULL
    )
    try:
        for _ in range(600):
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/health", timeout=60)
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
