"""The counts that stand in for a GPU, and the qualification of a card."""

import pytest

from benchmarks import qualify
from benchmarks.counts import count_update
from benchmarks.ours import run_of
from benchmarks.qualify import Outcome, Trial


@pytest.mark.parametrize(
    ("method", "kernels", "gigabytes"),
    [("maml", 2200, 60), ("metaopt_net", 1000, 4.1), ("matching_net", 700, 8.6)],
)
def test_an_update_keeps_to_its_kernels_and_traffic(method, kernels, gigabytes):
    counts = count_update(run_of(method, "float32"))
    assert counts.kernels <= kernels and counts.traffic <= gigabytes * 1e9


def test_the_qualification_gives_each_gain_and_hides_no_failure():
    results = {
        trial: Outcome(10 * trial.runs * (1.5 if trial.graphs else 1))
        for method in ("maml", "saml")
        for group in qualify.trials(method, 2)
        for trial in group
    }
    results[Trial("saml", "float32", graphs=True)] = Outcome(failure="no capture")
    text = "\n".join(qualify.paragraphs(results, 2))
    assert "| MAML | float32 | 10 (plain) | 10 | 15 | 20 | 30 |" in text
    assert "| CUDA graphs | 1.50× | failed |" in text and "| Both | 3.00× | 3.00× |" in text
    assert "no capture" in text


@pytest.mark.slow
def test_the_qualification_is_rehearsed_on_the_cpu(tmp_path):
    from benchmarks import images
    from benchmarks.protocol import Setting

    setting = Setting(images.synthetic(tmp_path, dict.fromkeys(qualify.IMAGES, (5, 20))), "cpu", 1)
    group = [Trial("no_such_method", "float32", runs=2), Trial("proto_net", "tf32", runs=2)]
    failed, timed = qualify.run_group(group, setting, 0)
    assert failed.failure and timed.rate > 0 and not timed.failure
