"""Images labelled by a CSV file."""

import pytest

from metamargin.data.layout import FOLDERS
from metamargin.data.sources.source import Source
from metamargin.errors import UserError
from tests.data.source_files import pack, png

IMAGES = {"img/a.png": png(1), "img/b é.png": png(2), "img/c.png": png(3)}
LABELLED = {"007/a.png": png(1), "007/b é.png": png(2), "=R&D, 5%/c.png": png(3)}
PLAIN = 'file,label\nimg/a.png,007\nimg/b é.png,007\nimg/c.png,"=R&D, 5%"\n'
FORMS = {
    "plain": PLAIN.encode(),
    "excel": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": PLAIN.replace("/", "\\").encode("cp1252"),
    "unicode text": PLAIN.replace("g,", "g\t").replace("e,", "e\t").encode("utf-16"),
    "semicolons": ("sep=;\n" + PLAIN.replace("g,", "g;").replace("e,", "e;")).encode(),
    "title": ("Survey, spring\n,\n" + PLAIN + ",\n\n").encode(),
    "synonyms": PLAIN.replace("file,label", "Image Path, Class_Name,Notes").encode(),
    "another language": PLAIN.replace("file,label", "Bild,Art").encode(),
    "no header": PLAIN.partition("\n")[2].encode(),
    "bare names": PLAIN.replace("img/", "").replace(".png", "").encode(),
    "another machine": PLAIN.replace("img/", "C:\\Users\\me\\IMG\\").encode(),
    "macos accents": PLAIN.replace("é", "e\u0301").encode(),
    "odd spaces": PLAIN.replace(" 5", "\u00a0 5").replace("007", " 007\u200b\0").encode(),
    "kept zeros": PLAIN.replace("007", '="007"').encode(),
    "a row twice": (PLAIN + "./img/a.png,007\n").encode(),
}


def labelled(*paths):
    return {f"{e.label}/{e.name}": e.data for e in Source(paths).examples()}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images(tmp_path, form):
    files = IMAGES | {"labels.csv": FORMS[form], "img/unlisted.png": png(4)}
    folder = pack(tmp_path / "p", files)
    assert labelled(folder / "labels.csv") == labelled(folder) == LABELLED
    assert labelled(pack(tmp_path / "p.zip", {f"w/{n}": files[n] for n in files})) == LABELLED


def test_paths_may_be_absolute_or_lead_upwards(tmp_path):
    pack(tmp_path, IMAGES)
    text = PLAIN.replace("img/a", f"{tmp_path}/img/a").replace("\nimg/", "\n../img/")
    assert labelled(pack(tmp_path / "lists", {"l.csv": text.encode()}) / "l.csv") == LABELLED


@pytest.mark.parametrize("name", ["photos", "photos.zip"])
def test_a_csv_file_labels_the_sources_beside_it(tmp_path, name):
    table = pack(tmp_path / "lists", {"l.csv": FORMS["plain"]}) / "l.csv"
    assert labelled(pack(tmp_path / name, IMAGES | {"old/a.png": png()}), table) == LABELLED


def test_images_of_one_name_in_several_folders(tmp_path):
    files = {"may/1.png": png(1), "june/1.png": png(2), "l.csv": b"may/1.png,a\njune/1.png,a"}
    assert labelled(pack(tmp_path, files) / "l.csv") == {
        "a/may/1.png": png(1),
        "a/june/1.png": png(2),
    }


@pytest.mark.parametrize("rows", [b"a/1.png,x\nb/2.png,x", b"a/1.png,x\ngone.png,y"])
def test_folders_and_a_file_that_disagree_get_a_message_whose_advice_works(tmp_path, rows):
    pack(tmp_path, {"a/1.png": png(1), "b/2.png": png(2), "l.csv": rows})
    with pytest.raises(UserError, match=r"l\.csv.*give it as the source.*`class_depth: 1`"):
        Source([tmp_path])
    assert [*Source([tmp_path], FOLDERS.read_with({"class_depth": 1})).names] == ["a", "b"]


@pytest.mark.parametrize("rows", [b"a/1.png,x\nb/2.png,y", b"day,rain\n1,0", b"cover.png,x"])
def test_folders_hold_where_no_file_contradicts_them(tmp_path, rows):
    files = {"a/1.png": png(1), "b/2.png": png(2), "cover.png": png(3), "l.csv": rows}
    source = Source([pack(tmp_path, files)])
    assert [*source.names] == ["a", "b"] and "l.csv is not read" in source.notes[0].text


def test_parts_come_from_a_column(tmp_path):
    text = b"file,label,Split\na,x,Training\nc,y,val"
    source = Source([pack(tmp_path, IMAGES | {"l.csv": text}) / "l.csv"])
    assert source.parts == {"x": "train", "y": "validation"}


def test_parts_come_from_the_names_of_the_files(tmp_path):
    tables = {"train.csv": b"id,label\n1,x", "test_labels.csv": b"id,label\n1,y"}
    pack(tmp_path, tables | {"train/1.png": png(1), "test/1.png": png(2)})
    for paths in ([tmp_path], [tmp_path / name for name in tables]):
        assert Source(paths).parts == {"x": "train", "y": "test"}
        assert labelled(*paths) == {"x/1.png": png(1), "y/1.png": png(2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\nx.png,a\ny.png,a", r"Row 2 .* x\.png, which is missing, as are 1 more"),
        ("file,label\nold/c.png,a", r"old/c\.png, which is missing"),
        ("file,label\na.png,a", r"may be .*a\.png or .*a\.png"),
        ("Title\n\nfile,label\nc.png,", r"Row 4 .* lacks the label of c\.png"),
        ("file,label\nc.png,a\nc.png,b", "listed twice: as 'a' in row 2 .* as 'b' in row 3"),
        ("file,label\nc.png,Rose, red", "Row 2 .* more cells than the header"),
        ("file,label,split\nc.png,a,tset", "'tset' in the column `split`"),
        ("x,y,z\nc.png,1,2", "column names `file,label`"),
        ("file,split\nc.png,train", "column names `file,label`"),
        ("file,label", "Found no images"),
    ],
)
def test_mistakes_name_their_row(tmp_path, text, message):
    pack(tmp_path, IMAGES | {"new/a.png": png(), "l.csv": text.encode()})
    with pytest.raises(UserError, match=message):
        Source([tmp_path / "l.csv"])


def test_a_folder_may_hold_other_tables_but_one_of_labels(tmp_path):
    pack(tmp_path, IMAGES | {"a.csv": FORMS["plain"], "weather.csv": b"day,rain\n1,0"})
    assert labelled(tmp_path) == LABELLED
    with pytest.raises(UserError, match=r"a\.csv and .*b\.csv each list"):
        labelled(pack(tmp_path, {"b.csv": FORMS["plain"]}))


def test_a_workbook_is_to_be_saved_as_csv(tmp_path):
    with pytest.raises(UserError, match="Save its sheet as CSV"):
        labelled(pack(tmp_path, {"l.xlsx": b""}) / "l.xlsx")
