"""Image–text models, built tiny and with random weights, and the names that they read."""

import json
import shutil
import string
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import metamargin
from metamargin import datasets
from metamargin.backbones.texts import Texts
from metamargin.cli import main
from metamargin.data.class_names import in_words
from metamargin.data.episodes import load_groups
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.doctor import quick
from metamargin.errors import UserError
from metamargin.evaluation import features
from metamargin.models import saved
from metamargin.planning.planner import Planner
from tests.api.conftest import finish
from tests.api.test_all_way import CLASSES, config, file_of, task, write_parts
from tests.models.test_hubs import saved_model
from tests.pages import section
from tests.report.invented import fragment
from tests.workflow.project import Project, rules_in

LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS["intermediate_size"] = 16
PROMPTS = ["A photo of a {}.", "{} {leaves}"]
METHODS = ["zero_shot", "logistic", "tip_adapter", "gda", "clap"]
#: The manual's plug-in, without the share of the support.
PLUG_IN = section("docs/plugins.md", "A method that reads class names").split("```")[1]
PLUG_IN = PLUG_IN.removeprefix("python").replace("+ labels.T", "+ 0 * labels.T")


def save_model(kind, folder):
    import tokenizers
    import transformers

    letters = {x: number for number, x in enumerate(["?", *string.ascii_lowercase, " ", "$"])}
    plain = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="?"))
    plain.post_processor = tokenizers.processors.TemplateProcessing("$A .", None, [(".", 28)])
    inputs = ["input_ids", "attention_mask"] if kind == "CLIP" else ["input_ids"]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain, pad_token="$", model_input_names=inputs
    )
    text = LAYERS | {"vocab_size": 29, "max_position_embeddings": 32, "bos_token_id": 0}
    settings = {
        "text_config": text | {"eos_token_id": 28, "pad_token_id": 28},
        "vision_config": LAYERS | {"image_size": 24, "patch_size": 8},
    }
    model = transformers.AutoModel.from_config(getattr(transformers, f"{kind}Config")(**settings))
    model.logit_scale.data.fill_(3)
    sizes = (
        {"size": 24, "crop_size": 24} if kind == "CLIP" else {"size": {"height": 24, "width": 24}}
    )
    processor = getattr(transformers, f"{kind}ImageProcessor")(**sizes)
    for part in (model, tokenizer, processor):
        part.save_pretrained(folder)

    @torch.no_grad()
    def scores(texts, files):
        tokens = tokenizer(texts, padding="max_length", max_length=32, return_tensors="pt")
        pixels = processor([*map(Image.open, files)], return_tensors="pt")
        return model.eval()(**tokens, **pixels).logits_per_image - getattr(model, "logit_bias", 0)

    return scores


def test_class_names_become_words():
    given = datasets.class_names("mini_imagenet", {"7": "seven"})
    names = [
        "001.Black_footed_Albatross",
        "crane (134)",
        "n01532829",
        "7",
        "猫",
        "m8_bolt",
        "b/ash",
    ]
    assert [*in_words(names, given, "").values()] == [
        *("Black footed Albatross", "crane", "house finch", "seven", "猫", "m8 bolt", "b ash")
    ]


def test_a_number_that_means_something_stays():
    assert [*in_words(["10_cent", "20_cent"], {}, "").values()] == ["10 cent", "20 cent"]


@pytest.mark.parametrize("name", ["n02102040", "17", "class_3", "Label 12", "003.4", "_"])
def test_a_code_is_no_name(name):
    with pytest.raises(UserError, match=f"'{name}' has no name .* Name it."):
        in_words(["ash", name], {}, "Name it.")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_predict_by_names_gives_the_librarys_scores(kind, workdir, capsys):
    theirs = save_model(kind, workdir / "model")
    files = [f"photos/{file}" for file, _, _ in write_parts(workdir / "photos", {"all": 2})]
    for file in files:  # as smooth as a photograph, so that resizing twice changes little
        Image.open(file).resize((4, 4)).resize((96, 96)).save(file)
    flags = ["--classes", 'ash, "Beech, red",silver_birch', "--prompt", "a {}", "--json"]
    assert main(["predict", "model", *files, *flags]) == 0
    ours = torch.tensor([[*row["scores"].values()] for row in json.loads(capsys.readouterr().out)])
    expected = theirs(["a ash", "a beech, red", "a silver birch"], files)
    torch.testing.assert_close(ours, expected, atol=0.1 * expected.std().item(), rtol=0)

    model = metamargin.load("model", method="clap")
    first = model.fit("photos/all")
    before = first.predict(files)
    model.fit({"oak": files[:2], "yew": files[2:]}, prompts=PROMPTS)
    assert first.predict(files) == before
    for fitted in (first, model.fit_names(CLASSES)):
        fitted.save("mine.safetensors")
        assert metamargin.load("mine.safetensors").predict(files) == fitted.predict(files)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, embedded = tmp_path_factory.mktemp("names"), []
    theirs = save_model("CLIP", folder / "model")
    write_parts(folder / "trees")
    settings = config(
        dataset={"prompts": PROMPTS[:1], "class_names": {"ash": "Mountain ash"}},
        methods=[*METHODS, "mine"],
        backbones=[f"hf/{folder}/model"],
        image_size=24,
    )
    (folder / "mine.py").write_text(PLUG_IN)
    settings["plugins"] = {"methods": {"mine": str(folder / "mine.py")}}
    with pytest.MonkeyPatch.context() as patch:
        embed = features.embed_all
        patch.setattr(features, "embed_all", lambda *a: embedded.extend(a[1].rows) or embed(*a))
        return folder, finish(folder, settings), theirs, embedded


@pytest.fixture
def study(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


def records(study):
    return [json.loads(Path(job.path).read_text()) for job in study.evaluations]


@pytest.mark.slow
def test_a_study_reads_the_datasets_prompts_and_names(finished, study):
    job = study.cells[0].candidates[0]
    files = [*map(file_of, task(job.test)[1])]
    texts = [f"a photo of a {name}." for name in ("mountain ash", "beech", "silver birch")]
    said = finished[2](texts, files).argmax(1)
    tables = metamargin.results("results/mine")
    for method in ("zero_shot", "mine"):
        matrix = tables["confusion"].query(f"method == {method!r} and seed == 1 and shot == 5")
        assert matrix.groupby("predicted").queries.sum().to_dict() == {
            CLASSES[label]: int((said == label).sum()) for label in said.unique()
        }
    assert set(tables["classes"].name) == {"Mountain ash", *CLASSES[1:]}
    assert "A photo of a CLASS." in fragment(study, "table1")


@pytest.mark.slow
def test_a_backbone_embeds_each_image_once_and_is_then_not_opened(finished, study, monkeypatch):
    embedded = finished[3]
    assert len(embedded) == len({*embedded}) > 18
    monkeypatch.setattr(saved, "load", None)
    settings = yaml.safe_load(Path("mine.yaml").read_text())
    settings["studies"]["mine"] |= {"methods": ["simple_shot"], "shots": [1]}
    shutil.copytree(finished[0], other := finished[0].with_name("other"))
    assert len(finish(other, settings).evaluations) == 2


@pytest.mark.slow
def test_a_heads_file_holds_what_validation_chose(study):
    cells = [cell for cell in study.cells if cell.row.method == "tip_adapter"]
    for job in (cell.candidates[0] for cell in cells):
        method = metamargin.load(job.head_file).method
        chosen = json.loads(Path(job.path).read_text())["chosen"]
        assert chosen == {"alpha": method.alpha, "beta": method.beta}
        assert metamargin.load(job.head_file).texts({"a": "a"}).prompts == PROMPTS[:1]
    job = cells[0].candidates[0]
    model = metamargin.load(job.model, method="tip_adapter")
    found = metamargin.evaluate(model, "trees", way="all", shot=1, seeds=1, configfile="mine.yaml")
    assert found.accuracies.tolist() == json.loads(Path(job.path).read_text())["accuracies"]


@pytest.mark.slow
def test_the_test_images_labels_change_no_choice(finished, study, tmp_path, monkeypatch):
    settings = yaml.safe_load(Path("mine.yaml").read_text())
    settings["studies"]["mine"] |= {"search": {"options.logistic.c": [0.01, 1, 100]}}
    outcomes = []
    for name in ("right", "wrong"):
        shutil.copytree(finished[0] / "trees", tmp_path / name / "trees")
        monkeypatch.chdir(tmp_path / name)
        for number in range(4) if name == "wrong" else ():
            Path(f"trees/test/ash/{number}.png").rename(f"trees/test/beech/a{number}.png")
        own = records(finish(tmp_path / name, settings))
        chosen = metamargin.results("results/mine")["candidates"].chosen.tolist()
        choices = [(x["validation_accuracy"], x.get("chosen")) for x in own]
        outcomes.append((choices, chosen, [x["accuracies"] for x in own]))
    assert outcomes[0][:2] == outcomes[1][:2] and outcomes[0][2] != outcomes[1][2]
    assert len({repr(chosen) for _, chosen in outcomes[0][0]}) > 3


@pytest.mark.slow
def test_each_episode_gets_the_names_of_its_own_classes(finished, workdir):
    write_parts(workdir / "trees", {"all": 8}, ["ash", "box", "elm", "fir", "oak", "yew"])
    settings = config(
        dataset={"split": {"test": 1}},
        methods=["zero_shot", "gda"],
        backbones=[f"hf/{finished[0]}/model"],
        losses=["cross_entropy"],
        **{"protocol": "variable", "test_episodes": 3, "seeds": [0], "shots": [5]},
        image_size=24,
    )
    study = finish(workdir, settings)
    test, said = study.evaluations[0].test, Counter()
    subset = Split.open(Path(test.dataset.split)).subsets["test"]
    for group in load_groups(Path(test.path)):
        support, queries = zip(*group.first_by_class(), strict=True)
        classes = [subset.class_of(rows[0]) for rows in support]
        rows = np.concatenate(queries)
        files = [f"trees/all/{subset.class_of(row)}/{subset.store.names[row]}" for row in rows]
        scores = finished[2]([f"a photo of a {name}." for name in classes], files)
        said.update(classes[label] for label in scores.argmax(1))
    matrix = metamargin.results("results/mine")["confusion"].query("method == 'zero_shot'")
    assert matrix.groupby("predicted").queries.sum().to_dict() == said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "dataset", "message"),
    [
        ("ViT", {}, "has no text half"),
        ("CLIP", {}, "'class_1' has no name .* datasets.trees.class_names"),
        ("CLIP", {"class_names": {"bech": "oak"}}, "no class 'bech'. Did you mean 'beech'"),
        ("CLIP", {"prompts": ["a tree"]}, "'a tree' has no place for the class's name"),
    ],
)
def test_what_cannot_be_read_is_refused_before_any_run(kind, dataset, message, workdir):
    (saved_model if kind == "ViT" else save_model)(kind, workdir / "model")
    write_parts(workdir / "trees", classes=["beech", "class_1"])
    with pytest.raises(UserError, match=message):
        finish(workdir, config(dataset=dataset, methods=["gda"], backbones=[f"hf/{workdir}/model"]))
    assert not Path("results/runs").exists()


@pytest.mark.slow
def test_snakemake_takes_a_folder_to_the_table_and_the_figure(finished, workdir):
    write_parts(workdir / "trees")
    project = Project(workdir)
    project.config = config(methods=["zero_shot", "tip_adapter"], shots=[1, 2], image_size=24)
    project.set(backbones=[f"hf/{finished[0]}/model"])
    rules = rules_in(project.snakemake("mine"))
    assert rules.index("embed_class_names") < rules.index("train_run")
    assert rules.count("train_run") == 1 and len(project.rows()) == 8
    assert "silver_birch" in Path("results/mine/report.html").read_text("utf-8")
    assert len(project.rows("mine/figures/shots.csv")) == 4
    assert not project.planned("mine")


@pytest.mark.slow
def test_a_model_with_no_text_half_starts_no_job(workdir):
    saved_model("ViT", workdir / "model")
    write_parts(workdir / "trees")
    project = Project(workdir)
    project.config = config(methods=["zero_shot"])
    project.set(backbones=[f"hf/{workdir}/model"])
    output = project.snakemake("mine", succeeds=False)
    assert "has no text half" in output and not Path("resources/stores").exists()


def test_of_a_hubs_model_only_the_config_is_read(workdir, monkeypatch):
    cached = workdir / "hub/models--someone--vit"
    for name, text in {"refs/main": "0" * 40, f"snapshots/{'0' * 40}/config.json": "{}"}.items():
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_text(text)
    monkeypatch.setenv("HF_HUB_CACHE", str(workdir / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write_parts(workdir / "trees")
    planner = Planner(config(methods=["zero_shot"], backbones=["hf/someone/vit"]))
    for kind, levels in {"vit": ["problem"], "siglip": []}.items():
        (cached / name).write_text(json.dumps({"model_type": kind}))
        found = quick.text_halves(planner.study("mine"), sys.executable)
        assert [finding.level for finding in found] == levels


def test_a_method_that_adapts_its_backbone_gets_the_texts_too(workdir):
    write_parts(workdir / "trees")
    job = finish(workdir, config(shots=[1], seeds=[0])).evaluations[0]
    method = saved.load(Path(job.model))[0]
    method.adapts_backbone = True
    texts = Texts(CLASSES, torch.eye(3), torch.eye(3), torch.ones(()))
    embedder = features.Features(method, Transform.of(job.training.run), torch.device("cpu"))
    split, groups = Split.open(Path(job.test.dataset.split)), load_groups(Path(job.test.path))
    (scorer,) = embedder.scorers(split, groups, texts)
    next(scorer.batches(method))
    assert method.texts.classes == CLASSES
