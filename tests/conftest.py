from pathlib import Path

import pytest
import torch

from metamargin.data.splits import Split
from tests.small import write_small_split


@pytest.fixture(autouse=True)
def _one_seeded_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)  # which a training job turns on


@pytest.fixture(scope="session")
def split_file(tmp_path_factory) -> Path:
    return write_small_split(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def split(split_file) -> Split:
    return Split.open(split_file)


@pytest.fixture
def workdir(tmp_path, monkeypatch) -> Path:
    monkeypatch.chdir(tmp_path)
    return tmp_path
