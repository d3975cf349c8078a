"""Independent jobs spread over the CPU's cores, one core each."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

import torch


def map_on_cores[T, R](
    function: Callable[[T], R], items: Iterable[T], ahead: int = 0, stopped: Event | None = None
) -> Generator[R]:
    """Like `map`, running two jobs a core, or `ahead` jobs, in front of the consumer.

    One job a core beats one job on all cores: decoding overlaps with arithmetic, nothing waits
    at a barrier, and sums are added in the same order whatever the number of cores.
    `stopped` is set on the way out, so that long jobs can give up after Ctrl-C or an error.
    """
    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(cores, initializer=_use_one_core)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(ahead, 2 * cores):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stopped:
            stopped.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # the workers also changed the default for new threads


def _use_one_core() -> None:
    torch.get_num_threads()  # triggers torch's lazy set-up, which would undo the next line later
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a confident softmax makes many, and they are slow
