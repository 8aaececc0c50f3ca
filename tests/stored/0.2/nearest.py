import torch

from metamargin import Method


class Nearest(Method):
    title = "Nearest"

    def __init__(self, setup, scale=1.0):
        super().__init__(setup)
        self.scale = torch.nn.Parameter(torch.tensor(float(scale)))

    def score(self, support, labels, queries):
        distances = (queries[:, :, None] - support[:, None]).square().sum(3)
        return -self.scale * torch.where(labels > 0, distances[..., None], 1e9).amin(2)
