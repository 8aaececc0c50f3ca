import numpy as np
import pytest

from metamargin.data.episodes import Episodes, EpisodeSpec, save_groups
from metamargin.data.split_fractions import PARTS
from metamargin.data.splits import Images, Split, write_split
from metamargin.data.store import Store, write_arrays
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.datasets.glyphs import CHARACTERS
from metamargin.errors import UserError
from tests.small import SHAPE

BIRDS = [f"{number:03d}.Bird" for number in range(1, 201)]


def stored(folder, layout, names):
    write_arrays(
        folder / layout,
        {name: np.full((1, 2, 2, 3), i, np.uint8) for i, name in enumerate(names)},
        {},
    )
    return Images(layout, LAYOUTS[layout], str(folder / layout))


def classes(folder, *image_sets):
    write_split(folder / "split.json", image_sets)
    subsets = Split.open(folder / "split.json").subsets
    return [list(subsets[part].classes) for part in PARTS]


def test_cub_alternates(tmp_path):
    found = classes(tmp_path, stored(tmp_path, "cub", BIRDS))
    assert found == [BIRDS[0::2], BIRDS[1::4], BIRDS[3::4]]


def test_mini_imagenet_follows_ravi_and_larochelle(tmp_path):
    found = classes(tmp_path, stored(tmp_path, "mini_imagenet", BENCHMARKS["mini_imagenet"].splits))
    assert [len(part) for part in found] == [64, 16, 20]
    assert [part[0] for part in found] == ["n01532829", "n01855672", "n01930112"]


def test_across_domains_all_of_the_first_trains(tmp_path):
    mini = stored(tmp_path, "mini_imagenet", BENCHMARKS["mini_imagenet"].splits)
    found = classes(tmp_path, mini, stored(tmp_path, "cub", BIRDS))
    assert found == [sorted(BENCHMARKS["mini_imagenet"].splits), BIRDS[1::4], BIRDS[3::4]]


def test_plain_folders_are_split_three_to_one_to_one(tmp_path):
    found = classes(tmp_path, stored(tmp_path, "folders", BIRDS[:50]))
    assert [len(part) for part in found] == [30, 10, 10]
    assert sorted(name for part in found for name in part) == BIRDS[:50]


@pytest.mark.parametrize("part", PARTS)
def test_episodes_hold_distinct_images_of_distinct_classes_of_their_part(split, part):
    owner = {row: name for name, rows in split.subsets[part].classes.items() for row in rows}
    rows = Episodes.draw(split, part, SHAPE, 200).rows
    for episode in rows:
        assert len(np.unique(episode)) == 12
        assert len({owner[row] for row in episode.ravel()}) == 3
        assert all(len({owner[row] for row in members}) == 1 for members in episode)
    assert set(rows[:, :, :2].ravel()) == set(rows[:, :, 2:].ravel()) == set(owner)


def test_labels_follow_the_flattened_order():
    classes = np.arange(3)[None, :, None].repeat(4, axis=2)
    assert list(SHAPE.flatten(classes)[0]) == [*SHAPE.support_labels.argmax(1), *SHAPE.query_labels]


def test_more_episodes_and_more_shots_only_add(split, tmp_path):
    save_groups([Episodes.draw(split, "test", SHAPE, 5)], tmp_path / "few")
    few = Episodes.load(tmp_path / "few")
    assert (few.part, few.shape) == ("test", SHAPE)
    assert np.array_equal(few.rows, Episodes.draw(split, "test", SHAPE, 9).rows[:5])
    more_shots = Episodes.draw(split, "test", EpisodeSpec(3, 5, 2), 5).rows
    assert np.array_equal(few.rows, more_shots[:, :, [0, 1, 5, 6]])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (EpisodeSpec(5, 1, 1), "small has 4 test classes, too few for `way: 5`"),
        (EpisodeSpec(2, 5, 4), "class 'class03' of small has 8 images, and an episode needs 9"),
    ],
)
def test_impossible_episodes_name_the_culprit(split, shape, message):
    with pytest.raises(UserError, match=message):
        Episodes.draw(split, "test", shape, 1)


def test_glyphs_are_repeatable_and_hard_for_raw_pixels(tmp_path, monkeypatch):
    assert len(set(CHARACTERS)) == len(CHARACTERS) > 100
    monkeypatch.setattr("metamargin.datasets.glyphs.CHARACTERS", CHARACTERS[::21])
    BENCHMARKS["glyphs"].draw(tmp_path / "a", 32)
    BENCHMARKS["glyphs"].draw(tmp_path / "b", 32)
    store = Store.open(tmp_path / "a")
    assert np.array_equal(store.images, Store.open(tmp_path / "b").images)
    assert set(store.parts.values()) == set(PARTS) and not store.duplicates
    pixels = store.images.reshape(5, 60, -1).astype(float)
    distances = ((pixels[:, 5:, None] - pixels[:, :5].mean(1)) ** 2).sum(3)
    assert (distances.argmin(2) == np.arange(5)[:, None]).mean() < 0.5
