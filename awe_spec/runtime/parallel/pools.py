"""Where jobs go: a process for each local device, or a Ray cluster."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import torch

from awe_spec.core.errors import AweSpecError, ModelError
from awe_spec.runtime.parallel.worker import guarded

Submit = Callable[..., Future[Any]]
"""Takes a job and its arguments. The job is called with a device's name before them."""

_CONNECT_SECONDS = 10


@contextmanager
def local_pool(devices: Sequence[str]) -> Iterator[Submit]:
    # Unlike multiprocessing, loky does not import the caller's script again in each worker.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    verbose = logging.getLogger("awe_spec").isEnabledFor(logging.DEBUG)
    new_process = partial(ProcessPoolExecutor, 1, initializer=_start_worker, initargs=(os.getpid(), verbose))
    processes: dict[int, Any] = {}
    idle: SimpleQueue[int] = SimpleQueue()
    for slot in range(len(devices)):
        processes[slot] = new_process()
        idle.put(slot)
    threads, feeders = torch.get_num_threads(), ThreadPoolExecutor(len(devices))

    def on_next_idle(job: Callable[..., Any], *arguments: Any) -> Any:
        slot = idle.get()

        def attempt() -> Any:
            try:
                return processes[slot].submit(guarded, threads, job, devices[slot], *arguments).result()
            except BrokenProcessPool:
                processes[slot] = new_process()
                raise

        try:
            with suppress(BrokenProcessPool):  # only once: a job that runs out of memory will again
                return attempt()
            return attempt()
        finally:
            idle.put(slot)

    try:
        yield lambda *call: feeders.submit(on_next_idle, *call)
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        for process in list(processes.values()):
            process.shutdown(kill_workers=True)


def _start_worker(parent: int, verbose: bool) -> None:
    def end_with_parent() -> None:  # or it would hold the device and its tasks' locks
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    if verbose:
        logging.basicConfig()
        logging.getLogger("awe_spec").setLevel(logging.DEBUG)


@contextmanager
def ray_pool(address: str, device: str) -> Iterator[Submit]:
    """Ray places the jobs, and runs one again if its worker dies. A GPU takes one job at a time."""
    if (device := device.lower()) not in ("auto", "cpu", "cuda"):
        raise ModelError(f"Ray assigns the devices, so '{device}' cannot be named. Use auto, cpu or cuda.")
    with _connected(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        cores_a_gpu = [int(node["CPU"] // node["GPU"]) for node in nodes if node.get("GPU")]
        gpus = int(device == "cuda" or (device == "auto" and bool(cores_a_gpu)))
        if gpus and not cores_a_gpu:
            raise ModelError("The Ray cluster has no GPU. Start a node with one, or use --device cpu.")
        # On a CPU the number of threads changes rounding, so a job gets as many as this process has.
        cores = cores_a_gpu if gpus else [torch.get_num_threads(), *(int(node["CPU"]) for node in nodes)]
        threads = max(1, min(cores, default=1))
        remote = ray.remote(num_cpus=threads, num_gpus=gpus, max_calls=0, max_retries=3)(guarded)
        started = []

        def submit(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
            started.append(remote.remote(threads, job, "cuda" if gpus else "cpu", *arguments))
            return started[-1].future()

        try:
            yield submit
        finally:
            for reference in started:
                ray.cancel(reference, force=True)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise AweSpecError(
            "A cluster needs Ray, which needs Python 3.14: it has no build for this version yet. Make an "
            "environment with Python 3.14, or use --shard."
            if sys.version_info >= (3, 15)
            else 'A cluster needs Ray. In the checkout, run: pip install ".[ray]"'
        ) from None
    if ray.is_initialized():
        yield ray
        return
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if port.isdigit():  # Ray itself would try for many minutes, deaf to Ctrl-C
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(
            address, logging_level=logging.ERROR, include_dashboard=False if address == "local" else None
        )
    except (OSError, OverflowError, ValueError, RuntimeError) as cause:
        raise AweSpecError(
            f"Cannot join a Ray cluster at '{address}' ({' '.join(str(cause).split())[:600]}). "
            "Check the address, start one with `ray start --head`, or use --ray local."
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()
