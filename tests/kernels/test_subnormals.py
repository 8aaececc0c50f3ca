import torch

from metamargin import kernels
from tests.small import small_run, trainer


def test_flushing_leaves_matching_nets_weights_as_they_were(split, tmp_path, monkeypatch):
    softmax, subnormals = torch.Tensor.softmax, []

    def counting_softmax(scores, dim):
        shares = softmax(scores, dim)
        subnormals[-1] += int(((shares > 0) & (shares < torch.finfo().tiny)).sum())
        return shares

    def trained_weights():
        subnormals.append(0)
        fitting = trainer(small_run("matching_net"), tmp_path, split)
        for step in range(3):
            fitting.update.take(step)
        return fitting.method.state_dict()

    monkeypatch.setattr(torch.Tensor, "softmax", counting_softmax)
    plain = trained_weights()
    kernels.flush_subnormals()
    torch.testing.assert_close(trained_weights(), plain, rtol=0, atol=0)
    assert subnormals[0] > subnormals[1]
