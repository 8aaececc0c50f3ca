"""Each download, from a loopback server that holds a small copy under the real names."""

import hashlib

import pytest

from metamargin.data.splits import Split
from metamargin.datasets import BENCHMARKS, notes
from metamargin.errors import UserError
from tests.data import mirrors
from tests.data.source_files import pack
from tests.datasets import test_cifar, test_mini_imagenet, test_omniglot
from tests.datasets.copies import prepared

mirror, pauses, refusing = mirrors.mirror, mirrors.pauses, mirrors.refusing
CIFAR = {"cifar-100-python.tar.gz": test_cifar.python_version()}


def serving(mirror, folder):
    def step(request):
        mirrors.serve((folder / request.path.split("/")[-1]).read_bytes())(request)

    return [mirror(step).url]


@pytest.mark.parametrize(
    ("name", "archives", "classes"),
    [("cifar_fs", CIFAR, 3), ("fc100", CIFAR, 3), ("omniglot", test_omniglot.two_archives(), 12)],
)
def test_a_download_is_checked_against_its_md5(workdir, mirror, name, archives, classes):
    sums = {
        file: hashlib.md5(pack(workdir / file, members).read_bytes()).hexdigest()
        for file, members in archives.items()
    }
    real = BENCHMARKS[name].settings["download"]["files"]
    urls = serving(mirror, workdir)
    with pytest.raises(UserError, match=f"md5 checksum .* where {real[0]['md5']} is expected"):
        prepared(name, download={"mirrors": urls})
    files = [file | {"md5": sums[file["name"]]} for file in real]
    assert len(prepared(name, download={"mirrors": urls, "files": files})[1]) == classes


def test_a_table_says_that_the_hubs_mini_imagenet_may_be_another_sample(workdir, mirror):
    def remarks(**settings):
        prepared("mini_imagenet", **settings)
        (path,) = workdir.glob("resources/datasets/*/split.json")
        facts = Split.open(path).facts[0]
        path.unlink()
        return " ".join(notes(facts))

    test_mini_imagenet.hugging_face(workdir)
    files = [{"name": "train-00000-of-00001.parquet"}]
    download = {"mirrors": serving(mirror, workdir / "data"), "files": files}
    assert "may be another sample" in remarks(download=download)
    assert "sample" not in remarks(source=str(test_mini_imagenet.class_folders(workdir / "own")))
