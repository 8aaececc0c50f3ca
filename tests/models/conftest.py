import pytest

from metamargin.models import plugins
from metamargin.planning.planner import Planner


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def study_with(workdir):
    """Plans a study of one plug-in."""

    def study_with(source, name="mine", kind="methods", entry="mine.py", **settings):
        (workdir / "mine.py").write_text(source)
        study = {"datasets": ["glyphs"], "methods": ["proto_net"], "losses": ["cross_entropy"]}
        study |= {"shots": [1], kind: [name], **settings}
        return Planner({"plugins": {kind: {name: entry}}, "studies": {"a": study}}).study("a")

    return study_with


@pytest.fixture
def plan(study_with):
    """Gives that study's runs."""
    return lambda *args, **more: [x.run for x in study_with(*args, **more).trainings.values()]
