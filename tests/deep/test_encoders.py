import zipfile

import nibabel
import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torch import nn

import trams
from trams.deep import CNN, DCTM, DeepSurv, Pretrained

QUICK = {"max_epochs": 8, "random_state": 0}


def lesions(n, shape, seed=0):
    """A bright box of random size, with times that are shorter for larger ones."""
    rng = np.random.default_rng(seed)
    sizes, images = rng.integers(2, shape[0], n), rng.integers(0, 60, (n, *shape), dtype=np.uint8)
    for image, size in zip(images, sizes, strict=True):
        image[:size, :size] += 150
    return pd.DataFrame({"scan": list(images), "time": rng.weibull(3, n) / sizes, "event": 1})


def concordance(model, table):
    return trams.metrics.concordance(model.predict_distribution(table), model.response(table))


def reloaded(model, folder, **options):
    model.save(folder / "model.trams")
    return trams.load(folder / "model.trams", **options)


@pytest.mark.parametrize("shape", [(12, 12), (12, 10, 3), (8, 8, 8), (8, 8, 6, 2)])
@pytest.mark.parametrize("kind", [DCTM, DeepSurv])
def test_cnn_learns_from_images_and_volumes(kind, shape, tmp_path):
    model = kind("Surv(time, event) ~ scan", **QUICK).fit(lesions(160, shape))
    new = lesions(100, shape, seed=1)
    assert concordance(model, new) > 0.68
    assert_array_equal(reloaded(model, tmp_path).predict(new), model.predict(new))


def test_stack_of_images_needs_no_formula():
    table = lesions(40, (8, 8))
    images, y = np.stack(table.scan), trams.Surv(table.time, table.event)
    expected = DCTM("Surv(time, event) ~ scan", **QUICK).fit(table).predict(table)
    for X in (images, list(images), torch.tensor(images), pl.DataFrame({"scan": images})):
        assert_array_equal(DCTM(**QUICK).fit(X, y).predict(X), expected)
    for encoder in (CNN(channels=(5,)), nn.Sequential(nn.Flatten(), nn.Linear(64, 5))):
        assert len(DCTM(encoder=encoder, **QUICK).fit(images, y).network_.head.weight) == 5
    assert_array_equal(DCTM("~ scan", **QUICK).fit({"scan": images}, y).predict(table), expected)


@pytest.mark.parametrize(
    ("suffix", "shape"), [("png", (8, 8)), ("JPG", (8, 8, 3)), ("nii.gz", (6, 7, 8))]
)
def test_files_give_what_their_arrays_give(suffix, shape, tmp_path):
    table = lesions(30, shape)
    paths = [str(tmp_path / f"{row}.{suffix}") for row in table.index]
    for image, path in zip(table.scan, paths, strict=True):
        if suffix == "nii.gz":  # stored mirrored, which its header says
            nibabel.Nifti1Image(image[::-1], np.diag([-1, 1, 1, 1])).to_filename(path)
        else:
            Image.fromarray(image).save(path)
    if suffix == "JPG":
        table["scan"] = [np.asarray(Image.open(path)) for path in paths]
    from_arrays, from_files = (
        DCTM("time ~ scan", **QUICK).fit(rows).predict(rows)
        for rows in (table, table.assign(scan=paths))
    )
    assert_allclose(from_files, from_arrays, rtol=1e-5)


def test_inputs_combine_and_images_may_differ_or_be_missing():
    table = lesions(40, (12, 12)).assign(age=np.arange(40), arm=[0, 1] * 20)
    table["scan"] = [None, np.ones((20, 9, 3)), *table.scan[2:]]
    template = DCTM(
        "time ~ scan + age + arm", inputs={"scan": CNN(size=(8, 8), flips=True)}, linear="arm"
    )
    ensemble = trams.Ensemble(template.set_params(max_epochs=2), 2, random_state=0).fit(table)
    assert np.isfinite(ensemble.score_samples(table)).all()
    assert ensemble.members_[0].coef_.index.tolist() == ["arm"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("absent.png", "does not exist, 'absent.png', in row 7"),
        ("broken.png", "Cannot use 'scan' in row 7"),
        (np.full((8, 8), np.nan), "row 7: it holds NaN"),
        (np.full((8, 8), 0.5), "row 7: its values reach 0.5"),
        (np.ones((8, 8, 8)), "row 7: its shape"),
    ],
)
def test_bad_images_are_named_by_row(cell, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.png").write_text("no image")
    table = lesions(20, (8, 8))
    table["scan"] = [cell if row == 7 else image for row, image in table.scan.items()]
    with pytest.raises(trams.InputError, match=message):
        DCTM("time ~ scan", **QUICK).fit(table)


def test_own_modules_are_copied_saved_as_weights_and_passed_back(tmp_path):
    def modules():
        return {
            "encoder": nn.Sequential(nn.LazyLinear(4), nn.Tanh()),
            "scan": nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, 3)),
        }

    table, own = lesions(60, (8, 8)).assign(age=np.arange(60)), modules()
    before = own["scan"][2].weight.clone()
    template = DCTM(
        "time ~ scan + age", encoder=own["encoder"], inputs={"scan": own["scan"]}, **QUICK
    )
    for model in (template.fit(table), trams.Ensemble(template, 2).fit(table)):
        assert_array_equal(
            reloaded(model, tmp_path, modules=modules()).predict(table), model.predict(table)
        )
        with pytest.raises(trams.ModelFileError, match="modules="):
            reloaded(model, tmp_path)
    assert torch.equal(own["scan"][2].weight, before)


def test_weights_are_safetensors_inside_the_file(data, tmp_path):
    model = DCTM("y ~ x", **QUICK).fit(data)
    model.save(tmp_path / "model.trams")
    with zipfile.ZipFile(tmp_path / "model.trams") as archive:
        (part,) = (p for p in map(archive.read, archive.namelist()) if b"head.weight" in p)
    assert torch.equal(safetensors.torch.load(part)["head.weight"], model.network_.head.weight)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def text_model(transformers, tmp_path):
    """A tiny BERT with random weights, saved as the hub would hold it."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "tumour", "small", "spread"]
    tokenizer = transformers.BertTokenizer(
        vocab={w: i for i, w in enumerate(words)}, model_max_length=12
    )
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=8, **sizes)).save_pretrained(
        tmp_path / "bert"
    )
    tokenizer.save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


@pytest.mark.parametrize("fine_tune", [False, True])
def test_text_is_read_past_the_first_window_and_needs_no_hub_once_saved(
    fine_tune, text_model, tmp_path
):
    rng = np.random.default_rng(0)
    spread = rng.random(200) < 0.5
    table = pd.DataFrame(
        {
            "report": np.where(
                spread, "tumour " * 11 + "spread " * 5, "tumour " * 11 + "small " * 5
            ),
            "time": rng.weibull(3, 200) / (1 + 3 * spread),
        }
    )
    table.loc[0, "report"] = None
    model = DCTM("time ~ report", inputs={"report": Pretrained(text_model, fine_tune)}, **QUICK)
    assert concordance(model.fit(table), table) > 0.7
    text_model.rename(tmp_path / "gone")
    assert_allclose(reloaded(model, tmp_path).predict(table), model.predict(table), rtol=1e-5)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_pretrained_image_model(fine_tune, transformers, tmp_path):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"size": {"shortest_edge": 16}}')
    table = lesions(120, (12, 12))
    model = DCTM("time ~ scan", inputs={"scan": Pretrained(tmp_path, fine_tune)}, **QUICK).fit(
        table
    )
    assert concordance(model, table) > 0.65
    assert_allclose(reloaded(model, tmp_path).predict(table), model.predict(table), rtol=1e-5)
    with pytest.raises(trams.InputError, match="reads images"):
        model.predict({"scan": ["words"]})
