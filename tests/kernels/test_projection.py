import pytest
import torch

from metamargin.kernels import Projection, projection


@pytest.mark.parametrize("smallest", [0, 2**40], ids=["onednn", "pytorch"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
def test_a_recurrence_has_the_plain_values_and_gradients(smallest, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(projection, "SMALLEST_FOR_ONEDNN", smallest)
    weights = (torch.randn(48, 48) / 5).requires_grad_()
    start = torch.randn(2, 3, 24, requires_grad=True)

    def outcome(apply):
        hidden = start
        for _ in range(4):
            gate, value = apply(hidden).chunk(2, dim=-1)
            hidden = gate.sigmoid() * value
        return hidden, *torch.autograd.grad(hidden.sum(), [weights, start])

    plain = outcome(lambda hidden: hidden @ weights[:, :24].T)
    fast = outcome(Projection(weights[:, :24], dtype))
    torch.testing.assert_close(fast, plain, atol=tolerance, rtol=tolerance)
