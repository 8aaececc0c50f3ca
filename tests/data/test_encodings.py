"""CSV files as spreadsheets save them around the world."""

import sys
from pathlib import Path

import pytest

from metamargin.data.sources.source import Source
from metamargin.errors import UserError
from metamargin.planning.datasets import image_set
from tests.data.source_files import pack, png

pytestmark = pytest.mark.usefixtures("workdir")
MIXED = ["crème", "дуб", "桜"]
NAMES = {
    "cp1251": ["берёза", "дуб", "сосна"],
    "gbk": ["玫瑰", "郁金香", "向日葵"],
    "shift_jis": ["さくら", "ひまわり", "紅葉", "犬", "猫", "リンゴ", "バナナ"],
    "cp1252": ["crème brûlée", "éclair", "tarte"],
    **dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"], MIXED),
}


def saved(names, encoding):
    rows = "".join(f"{i}.png,{name}\r\n" for i, name in enumerate(names))
    images = {f"{i}.png": png(i) for i in range(len(names))}
    return pack(Path("set"), images | {"labels.csv": f"file,label\r\n{rows}".encode(encoding)})


def key(source):
    return image_set("mine", {"source": str(source)}, [Path()]).key


@pytest.mark.parametrize("encoding", NAMES)
def test_names_are_read_and_the_encoding_is_no_part_of_the_key(encoding):
    names = NAMES[encoding]
    assert [*Source([saved(names, encoding)]).names] == names
    assert key(saved(names, encoding)) == key(saved(names, "utf-8"))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("shift_jis", ["バナナ", "桜"]),
        ("shift_jis", ["良品", "不良品"]),
        ("gbk", ["猫", "狗"]),
        ("gbk", ["缺陷", "菊花"]),
        ("cp1252", ["piña", "búho"]),
        ("cp1252", ["Äpfel", "Fuchs"]),
        ("cp1252", ["città", "ñandú"]),
        ("cp1250", ["dąb", "świerk"]),
    ],
)
def test_two_short_names_are_enough(encoding, names):
    assert [*Source([saved(names, encoding)]).names] == names


@pytest.mark.parametrize(
    ("encoding", "names"), [("shift_jis", ["紅葉", "さくら", "ひまわり"]), ("cp1252", ["mûrier"])]
)
def test_a_doubtful_guess_gets_a_message(encoding, names):
    with pytest.raises(UserError, match=r"set/labels\.csv.*as UTF-8"):
        Source([saved(names, encoding)])


def test_planning_reads_utf_8_with_only_snakemakes_libraries(monkeypatch):
    expected = key(saved(MIXED, "utf-8"))
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert key(saved(MIXED, "utf-8")) == key(saved(MIXED, "utf-8-sig")) == expected
    for encoding in ("cp1251", "utf-16-le"):
        with pytest.raises(UserError, match=r"Save set/labels\.csv as UTF-8"):
            key(saved(["дуб", "ель"], encoding))
