import shutil

import pytest
import torch

from metamargin import kernels
from metamargin.kernels import routes


@pytest.fixture
def compiled(monkeypatch):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    monkeypatch.delenv("METAMARGIN_KERNELS", raising=False)
    assert kernels.route_on(torch.device("cpu")).name == "c"


@pytest.fixture(params=routes.ROUTES)
def device(request):
    """Take each route in turn, and give its device: for Triton's, a GPU if there is one."""
    route = routes.ROUTES[request.param]
    if route is routes.C:
        request.getfixturevalue("compiled")
    if route is routes.TRITON:
        pytest.importorskip("triton")
    device = torch.device("cuda" if route is routes.TRITON and torch.cuda.is_available() else "cpu")
    with routes.using(route), kernels.convolutions_in("strict"):
        assert kernels.route_on(device) is route
        yield device
