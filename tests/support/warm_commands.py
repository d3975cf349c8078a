"""Python programs that start at once, for tests that run many.

Importing torch, open_clip and MLflow takes most of a short command's time. So a server imports them once,
and forks a new process for each program, with the caller's folder, environment and output. That process
imports awe-spec and any plug-in afresh.

Without arguments this script is the server. With the server's folder, a script and its arguments, it
has the server run that script.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys

_LIBRARIES = (
    "torch._dynamo",
    "open_clip",
    "mlflow.store.tracking.sqlalchemy_store",
    "matplotlib.figure",
    "scipy.special",
)
_SOCKET = "socket"  # relative, since a socket's path must be short


def next_caller() -> socket.socket:
    """Serves for ever, and returns only in the process that is to run a caller's script."""
    with socket.create_server(_SOCKET, family=socket.AF_UNIX) as server:
        for name in _LIBRARIES:
            importlib.import_module(name)
        importlib.import_module("sqlalchemy.orm").configure_mappers()
        gc.freeze()  # or each child would copy all these objects as it looks for garbage
        while True:
            caller, _ = server.accept()
            if not os.fork():
                break
            caller.close()
    if child := os.fork():  # this process stays behind to tell the caller how the script ended
        caller.sendall(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))
        os._exit(0)
    return caller


def run_for(caller: socket.socket) -> None:
    with caller, caller.makefile() as request:
        for number, stream in enumerate(socket.recv_fds(caller, 1, 2)[1], 1):
            os.dup2(stream, number)
            os.close(stream)
        folder, environment, sys.argv = json.loads(request.readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:1] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    runpy.run_path(sys.argv[0], run_name="__main__")


def call(server_folder: str, *arguments: str) -> int:
    request = json.dumps([os.getcwd(), dict(os.environ), arguments])
    os.chdir(server_folder)
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(_SOCKET)
        socket.send_fds(server, [b"."], [1, 2])
        server.sendall(f"{request}\n".encode())
        return server.recv(1)[0]


if __name__ == "__main__":
    sys.exit(call(*sys.argv[1:]) if sys.argv[1:] else run_for(next_caller()))
