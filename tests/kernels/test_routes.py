"""Which route is taken."""

import pickle
import sys

import pytest
import torch

from metamargin.errors import UserError
from metamargin.kernels.routes import PYTORCH, TRITON, C, route_on, using

CPU, GPU = torch.device("cpu"), torch.device("cuda")


def test_a_gpu_takes_triton_only_when_asked(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.delenv("METAMARGIN_KERNELS", raising=False)
    assert route_on(GPU) is PYTORCH
    with using(pickle.loads(pickle.dumps(TRITON))):
        assert route_on(GPU) is TRITON
    monkeypatch.setenv("METAMARGIN_KERNELS", "triton")
    assert route_on(GPU) is route_on(GPU, torch.bfloat16) is TRITON
    assert route_on(GPU, torch.float64) is PYTORCH
    with using(PYTORCH):
        assert route_on(GPU) is PYTORCH


@pytest.mark.parametrize(("has_gpu", "route"), [(False, TRITON), (True, C)])
def test_the_cpu_interprets_triton_only_without_a_gpu(has_gpu, route, compiled, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    with using(TRITON):
        assert route_on(CPU) is route


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda", "one of c, triton, pytorch, or unset it"), ("triton", "Triton is not installed")],
)
def test_a_route_that_cannot_be_had_is_an_error(name, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setenv("METAMARGIN_KERNELS", name)
    with pytest.raises(UserError, match=message):
        route_on(CPU)
