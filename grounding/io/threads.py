"""Threads of our own, beside those that torch uses inside an operation."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def torch_workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool whose workers each run torch on one core, which suits operations that are too small to split."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        # A worker's count of one is also what torch would give to any thread that starts later.
        torch.set_num_threads(threads)
