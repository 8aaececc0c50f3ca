"""Class folders and CUB, and the archives that they come in."""

import gzip
import tarfile

import pyarrow
import pytest

from metamargin.data.sources import archive, entry
from metamargin.data.sources.source import Source
from metamargin.datasets import LAYOUTS
from metamargin.errors import UserError
from tests.data.source_files import pack, png

PETS = {"cat/1.png": png(1), "cat/2.JPG": png(2), "dog é/1.png": png(3)}
NAMES = {"cat": ["1.png", "2.JPG"], "dog é": ["1.png"]}
LITTER = ["__MACOSX/cat/1.png", "cat/._1.png", "cat/Thumbs.db", "cat/.ipynb_checkpoints/1.png"]


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def blank(*names):
    return dict.fromkeys(names, png())


@pytest.mark.parametrize("wrapper", [".", "a/b"])
@pytest.mark.parametrize("name", ["p", "p.zip", "p.tar", "p.tar.gz", "p.tar.bz2", "p.tar.xz"])
def test_class_folders_in_every_container(tmp_path, name, wrapper):
    files = under(wrapper, PETS | blank(*LITTER, "cover.png"))
    source = Source([pack(tmp_path / name, files)])
    assert (source.names, source.parts) == (NAMES, {})
    assert {f"{e.label}/{e.name}": e.data for e in source.examples()} == PETS
    assert [file.name for file in source.strays] == ["cover.png"]


def test_zstandard(tmp_path):
    data = pyarrow.compress(pack(tmp_path / "p.tar", PETS).read_bytes(), "zstd", asbytes=True)
    path = tmp_path / "p.tar.zst"
    path.write_bytes(data)
    assert Source([path]).names == NAMES
    path.write_bytes(data[:-5])
    with pytest.raises(UserError, match="cut off"):
        Source([path])


def test_parts_come_from_folders(tmp_path):
    files = blank("w/Train/train/1.png", "w/valid/bus/1.png", "w/test/car/old/1.png")
    source = Source([pack(tmp_path, files | blank("w/test/van/1.png", "w/x.png"))])
    assert source.parts == {"train": "train", "bus": "validation", "car": "test", "van": "test"}
    assert source.names["car"] == ["old/1.png"]


def test_parts_come_from_the_names_of_several_archives(tmp_path):
    pack(tmp_path / "train.zip", PETS)
    pack(tmp_path / "test.tar", blank("fox/1.png"))
    assert Source([tmp_path]).parts == {"cat": "train", "dog é": "train", "fox": "test"}


def test_a_lone_folder_called_train_is_no_part(tmp_path):
    assert Source([pack(tmp_path / "train", PETS)]).parts == {}


def test_an_archive_unpacked_in_place_counts_once(tmp_path):
    pack(tmp_path / "p.zip", PETS)
    assert Source([pack(tmp_path, PETS)]).names == NAMES


def test_links_are_followed_but_not_in_circles(tmp_path):
    folder = pack(tmp_path / "p", PETS)
    (folder / "fox").symlink_to(pack(tmp_path / "elsewhere", blank("1.png")))
    (folder / "cat/up").symlink_to(tmp_path)
    assert Source([folder]).names == NAMES | {"fox": ["1.png"]}
    (folder / "owl").symlink_to(tmp_path / "gone")
    with pytest.raises(UserError, match="owl is a link that leads nowhere"):
        Source([folder])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no images"),
        (blank("1.png"), "Found no class folders"),
    ],
)
def test_mistakes_in_the_layout(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        Source([pack(tmp_path, files)])


def test_two_copies_are_an_error(tmp_path):
    with pytest.raises(UserError, match=r"two images called 1\.png"):
        Source([pack(tmp_path / "a.zip", PETS), pack(tmp_path / "b.tar", PETS)])


@pytest.mark.parametrize("name", ["p.zip", "p.tar", "p.tar.gz", "p.tar.bz2", "p.tar.xz"])
def test_an_archive_cut_anywhere_is_an_error(tmp_path, name):
    path = pack(tmp_path / name, {f"c/{i}.png": png(i) for i in range(4)})
    whole = path.read_bytes()
    # A plain tar ends in padding, and is cut at and between its headers.
    for kept in range(0, 4097, 256) if name == "p.tar" else [30, len(whole) // 2, len(whole) - 3]:
        path.write_bytes(whole[:kept])
        with pytest.raises(UserError, match="cut off"):
            Source([path])


@pytest.mark.parametrize("name", ["p.zip", "p.tar"])
@pytest.mark.parametrize("member", ["../x.png", "/x.txt", "a/../../x", "..\\x.png", "C:\\x.png"])
def test_a_member_outside_its_folder_is_refused(tmp_path, name, member):
    with pytest.raises(UserError, match="points outside its folder"):
        Source([pack(tmp_path / name, PETS | blank(member))])


def test_a_link_in_an_archive_is_refused(tmp_path):
    link = tarfile.TarInfo("fox")
    link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
    with tarfile.open(pack(tmp_path / "p.tar", PETS), "a") as file:
        file.addfile(link)
    with pytest.raises(UserError, match=r"is a link.*fox"):
        Source([tmp_path / "p.tar"])


def test_a_huge_member_is_refused_by_its_header(tmp_path):
    member = tarfile.TarInfo("cat/1.png")
    member.size = 2**32
    (tmp_path / "p.tgz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(UserError, match="unpacks to more than 1,073,741,824 bytes"):
        Source([tmp_path / "p.tgz"])


@pytest.mark.parametrize(
    ("name", "files"), [("p.zip", {"x": bytes(10**6)}), ("p.tar.gz", {"x" * 10**6: b""})]
)
def test_an_archive_may_expand_only_so_far(tmp_path, monkeypatch, name, files):
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to more than"):
        Source([pack(tmp_path / name, files)])


@pytest.mark.parametrize("name", ["p", "p.zip", "p.tar"])
def test_a_file_may_be_only_so_large(tmp_path, monkeypatch, name):
    monkeypatch.setattr(entry, "MAX_FILE_BYTES", 10)
    with pytest.raises(UserError, match=r"cat/1\.png takes .* limit for one file"):
        list(Source([pack(tmp_path / name, PETS)]).examples())


BIRDS = blank("images/001.Gull/a.jpg", "images/001.Gull/a_rgb.jpg", "images/002.Tern/b.jpg")
CUB = under("CUB_200_2011", BIRDS | {"images.txt": b"1 001.Gull/a.jpg\r\n2 002.Tern/b.jpg\r\n"})


@pytest.mark.parametrize(("name", "inner"), [("c.tar.gz", ""), ("c", ""), ("c", "CUB_200_2011")])
def test_cub_trusts_its_list(tmp_path, name, inner):
    source = Source([pack(tmp_path / name, CUB | {"attributes.txt": b""}) / inner], LAYOUTS["cub"])
    assert source.names == {"001.Gull": ["a.jpg"], "002.Tern": ["b.jpg"]}


def test_cub_without_a_list_is_class_folders(tmp_path):
    assert list(Source([pack(tmp_path, BIRDS)], LAYOUTS["cub"]).names) == ["001.Gull", "002.Tern"]


def test_cub_must_hold_what_it_lists(tmp_path):
    (pack(tmp_path, CUB) / "CUB_200_2011/images/002.Tern/b.jpg").unlink()
    with pytest.raises(UserError, match=r"002\.Tern/b\.jpg, which is missing"):
        Source([tmp_path], LAYOUTS["cub"])
