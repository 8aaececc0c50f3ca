import shutil

import pytest
import torch

from metamargin import kernels


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def compiled(monkeypatch):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    monkeypatch.delenv("METAMARGIN_KERNELS", raising=False)
    assert kernels.backend() == "compiled"


@pytest.fixture(params=["compiled", "pytorch"])
def each_backend(request, monkeypatch):
    if request.param == "compiled":
        request.getfixturevalue("compiled")
    else:
        monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
