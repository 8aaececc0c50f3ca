import logging
from types import SimpleNamespace

from metamargin.training import meter
from metamargin.training.checkpoints import Progress


def test_a_resumed_run_is_timed_at_the_pace_of_its_new_machine(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(meter, "time", clock)
    caplog.set_level(logging.INFO)
    now = 0
    shown = meter.Meter(1000)
    for step in range(401, 411):
        now = 60 + 2 * (step - 401)  # a minute to start, then two seconds a step
        shown.show(Progress("float32", step, seconds=step / 10, best_accuracy=41.27))
    assert caplog.messages == ["step 402 of 1,000, best validation accuracy 41.3%, 20 min left"]
