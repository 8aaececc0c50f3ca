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
    assert kernels.route_on(torch.device("cpu")).name == "c"


@pytest.fixture(params=["c", "pytorch"])
def each_route(request, monkeypatch):
    if request.param == "c":
        request.getfixturevalue("compiled")
    else:
        monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
