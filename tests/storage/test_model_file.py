import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import read

import trams
from trams.storage import model_file

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def path(data, tmp_path):
    trams.Coxph("Surv(time, event) | group ~ log(z)").fit(data).save(tmp_path / "model.trams")
    return tmp_path / "model.trams"


def rewrite(path, old, new):
    """Edit the manifest and seal the file again."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members["model.json"]
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())
    path.write_bytes(model_file.pack(members))


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.trams")), ids=lambda file: file.stem)
def test_files_of_every_format_version_open_whole(file):
    if "deep" in file.stem:
        pytest.importorskip("torch")
    model, expected = trams.load(file), json.loads(file.with_suffix(".json").read_text())
    scores = model.score_samples(read(expected["data"])[:5])
    is_iterated = "deep" in file.stem or "forest" in file.stem
    assert_allclose(scores, expected["scores"], rtol=1e-5 if is_iterated else 1e-10)
    if expected["se"]:
        assert_allclose(model.summary().coefficients["se"].dropna(), expected["se"], rtol=1e-8)


def test_loaded_model_has_the_summary_and_asks_for_rows(path, data):
    loaded = trams.load(path)
    fitted = trams.Coxph(loaded.formula).fit(data)
    assert str(loaded.summary()) == str(fitted.summary())
    assert loaded.vcov().equals(fitted.vcov())
    assert loaded.residuals(data).equals(fitted.residuals())
    with pytest.raises(trams.InputError, match="data="):
        loaded.residuals()


def test_array_fits_and_given_models_are_saved(data, path):
    X = data[["x", "z"]].to_numpy()
    given = trams.Lm.from_params("y ~ x0", {"theta[0]": 0, "theta[1]": 2, "x0": 1})
    for model in (trams.Colr(support=np.array([-5, 5])).fit(X, data.y), given):
        model.save(path)
        assert_allclose(trams.load(path).predict(X), model.predict(X), rtol=0)


def test_any_cut_or_changed_byte_is_refused(path):
    content = path.read_bytes()
    for position in [*range(0, len(content), 37), *range(len(content) - 100, len(content))]:
        changed = bytearray(content)
        changed[position] ^= 0x5A
        for damaged in (content[:position], changed):
            path.write_bytes(damaged)
            with pytest.raises(trams.ModelFileError):
                trams.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 99', "upgrade trams"),
        ("log(z)", "open(z)", "may not call 'open'"),
        ('"Coxph"', '"Popen"', "unknown type"),
        ('"n_strata": 3', '"n_strata": 2', "damaged"),
    ],
)
def test_resealed_file_is_still_checked(old, new, message, path):
    rewrite(path, old, new)
    with pytest.raises(trams.ModelFileError, match=message):
        trams.load(path)


def test_unpacked_size_is_limited(path, monkeypatch):
    monkeypatch.setattr(model_file, "MOST_BYTES", 10**5)
    path.write_bytes(model_file.pack({"model.json": bytes(10**6)}))
    with pytest.raises(trams.ModelFileError, match="too large"):
        trams.load(path)


def test_failed_save_leaves_the_earlier_file_whole(path, data, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        trams.Lm("y ~ x").fit(data).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
