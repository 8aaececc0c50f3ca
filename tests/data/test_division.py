import pytest

from metamargin.data.class_split import Classes, divide
from metamargin.datasets import LAYOUTS
from metamargin.errors import UserError

NAMES = [f"{number:03d}" for number in range(20)]


def classes(split=None, *, names=NAMES, layout="folders", parts=None, overlaps=None):
    return Classes("pets", LAYOUTS[layout], split, names, parts or {}, overlaps or {})


def sizes(*image_sets):
    parts = divide(image_sets).values()
    assert len({name for part in parts for name in part}) == sum(map(len, parts))
    return [len(part) for part in parts]


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ({"seed": 3}, [12, 4, 4]),
        ({"test": 0.5}, [6, 4, 10]),
        ({"train": 0.25}, [5, 4, 4]),
        ({"train": 1 / 3, "validation": 1 / 3, "test": 1 / 3}, [6, 7, 7]),
        ({"train": 0.7, "validation": 0.2, "test": 0.1}, [14, 4, 2]),
        ({"test": NAMES[:2]}, [14, 4, 2]),
        ({"train": NAMES[:3], "validation": NAMES[3:5], "test": NAMES[5:6]}, [3, 2, 1]),
    ],
)
@pytest.mark.parametrize("layout", ["folders", "cub", "mini_imagenet"])
def test_a_split_overrides_every_other_rule(split, expected, layout):
    given = classes(split, layout=layout, parts={"000": "test", "001": "train"})
    assert sizes(given) == expected
    for part, share in split.items():
        assert not isinstance(share, list) or divide([given])[part] == share


def test_the_seed_picks_the_classes():
    default = divide([classes()])
    assert default == divide([classes({"seed": 0}, names=NAMES[::-1])])
    assert default != divide([classes({"seed": 1})])
    assert default["test"] == divide([classes({"validation": 0.4})])["test"]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"test": ["0111"]}, r"split\.test: there is no class '0111'\. The nearest is '011'"),
        ({"test": ["7"]}, "Quote a name"),
        ({"train": ["001"], "test": ["001"]}, "'001' is under both `train` and `test`"),
        ({"train": 0.8}, r"`train: 0\.8` and `validation: 0\.2` \(the default\).* more than 1"),
        ({"train": NAMES[:15]}, "would take 8 of the 20 classes, and the lists leave 5"),
        ({"validation": 0.5, "test": 0.5}, "none of the 20 classes for `train`"),
    ],
)
def test_mistakes_in_a_split(split, message):
    with pytest.raises(UserError, match=message):
        divide([classes(split)])


@pytest.mark.parametrize("other", ["validation", "test"])
def test_a_missing_part_comes_out_of_training(other):
    given = classes(parts=dict.fromkeys(NAMES, "train") | dict.fromkeys(NAMES[:5], other))
    assert divide([given])[other] == NAMES[:5]
    assert sorted(sizes(given)) == [4, 5, 11]


def test_a_class_in_two_parts_needs_a_split():
    overlaps = {"003": ["train", "test"]}
    with pytest.raises(UserError, match=r"'003' .* both the train and the test .* pool .*`split"):
        divide([classes(overlaps=overlaps)])
    assert sizes(classes({"test": 0.2}, overlaps=overlaps)) == [12, 4, 4]


def test_across_domains_a_shared_class_does_not_train():
    second = classes({"validation": ["000"], "test": ["001", "Rose"]}, names=[*NAMES, "Rose"])
    first = classes(names=["000", "001", "002", "rose", "tulip"])
    assert divide([first, second])["train"] == ["002", "tulip"]
    with pytest.raises(UserError, match="such as '000', do not train"):
        divide([classes(names=NAMES[:2]), second])
