"""A classifier that a release saved still opens, and says what it said."""

import json
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import metamargin

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*-classifier/*.safetensors")), ids=lambda x: x.stem
)
def test_a_classifier_gives_the_predictions_that_it_gave(path, workdir):
    expected = json.loads(path.with_name("predictions.json").read_bytes())[path.name]
    with zipfile.ZipFile(HERE / "0.2/patterns.zip") as source:
        images = [Image.open(source.open(name)).copy() for name in expected]
    found = metamargin.load(path, trust_code=True).predict(images, probabilities=True)
    for prediction, (label, *numbers) in zip(found, expected.values(), strict=True):
        assert prediction.label == label
        assert [prediction.margin, prediction.probability] == pytest.approx(numbers, rel=0.02)
