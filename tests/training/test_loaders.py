import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

from grounding.errors import GroundingError
from grounding.io.cache import TensorFolder
from grounding.training import GroundingModule
from grounding.training.loaders import ReadAhead


def test_the_next_batch_is_made_before_it_is_asked_for():
    made = threading.Semaphore(0)
    batches = iter(ReadAhead(range(5), 2, collate_fn=lambda batch: made.release() or batch))
    assert next(batches) == [0, 1]
    assert made.acquire(timeout=60) and made.acquire(timeout=60)
    assert list(batches) == [[2, 3], [4]]


def test_an_error_arrives_with_its_own_batch():
    def collate(batch):
        if batch == [2]:
            raise GroundingError("damaged")
        return batch

    batches = iter(ReadAhead(range(4), collate_fn=collate))
    assert list(itertools.islice(batches, 2)) == [[0], [1]]
    with pytest.raises(GroundingError, match="damaged"):
        next(batches)


def test_stopping_early_leaves_the_threads_as_they_were(request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    running = set(threading.enumerate())
    assert next(iter(ReadAhead(range(9), collate_fn=lambda _: torch.get_num_threads()))) == 1
    assert set(threading.enumerate()) <= running
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


class Entries:
    """Each is made where it is missing, and says which process made it."""

    def __init__(self, folder):
        self.folder = TensorFolder(folder)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return self.folder.read_or_make(str(index), lambda: {"maker": torch.tensor([os.getpid()])})["maker"].item()


def test_a_damaged_entry_is_made_again_in_the_main_process(tmp_path):
    entries = Entries(tmp_path)
    for key in "02":
        entries.folder.write(key, {"maker": torch.tensor([0])})
    assert list(ReadAhead(entries, num_workers=1, collate_fn=list)) == [[0], [os.getpid()], [0]]


def test_a_batch_is_copied_to_a_gpu_without_waiting():
    batch = mock.Mock()
    GroundingModule.transfer_batch_to_device(None, batch, torch.device("cuda"), 0)
    batch.to.assert_called_once_with(torch.device("cuda"), non_blocking=True)
