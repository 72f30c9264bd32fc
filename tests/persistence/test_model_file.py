import dataclasses
import io
import json
import os
import zipfile

import numpy as np
import pytest
from oracles import random_chains
from scipy import sparse
from toys import Classes, Named, TwoBlocks, random_classes

from structsvm import MulticlassSVM, StructuredSVM, load
from structsvm.persistence.model_file import ModelFileError, read_model, write_model
from structsvm.structures import Chain, Multiclass


@pytest.fixture
def path(tmp_path):
    StructuredSVM(Chain()).fit(*random_chains(0)).save(tmp_path / "model.ssvm")
    return tmp_path / "model.ssvm"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (StructuredSVM(Chain(cost_matrix=2 - 2 * np.eye(3)), C=0.5, callback=lambda _: None), random_chains(0)),
        (StructuredSVM(Chain()), ([[["$a"], {"é": 2.0}], [["b"]]], [[(1, "x"), 7], ["7"]])),
        (StructuredSVM(Multiclass(labels=range(4)), solver="n_slack"), random_classes(0)),
        (MulticlassSVM(random_state=np.random.RandomState(0)), random_classes(0)),
        (StructuredSVM(Classes()), random_classes(0)),
        (StructuredSVM(Named()), random_classes(0)),
        (StructuredSVM(TwoBlocks()), TwoBlocks.data(np.random.default_rng(0))),
    ],
)
def test_round_trip(model, data, tmp_path):
    model.fit(*data).save(tmp_path / "m")
    own = getattr(model, "structure", None) if type(model.structure_).__module__ == "toys" else None
    load(tmp_path / "m", own).save(tmp_path / "again")
    loaded = load(tmp_path / "again", own)
    assert repr(loaded.predict(data[0])) == repr(model.predict(data[0]))
    assert loaded.objective(*data) == model.objective(*data)
    assert (loaded.gap_, loaded.history_, loaded.C) == (model.gap_, model.history_, model.C)


def test_what_a_users_structure_learned_is_saved(tmp_path):
    class Learning(Classes):
        def __init__(self):
            self.seen, self.transform = {}, lambda x: x

        def initialize(self, X, Y):
            self.seen["labels"] = sorted(set(Y.tolist()))

        def candidates(self, x):
            return self.seen["labels"]

    X, Y = random_classes(0)
    model = StructuredSVM(Learning()).fit(X, Y)
    model.save(tmp_path / "m")
    assert load(tmp_path / "m", Learning()).predict(X) == model.predict(X)
    with pytest.raises(ValueError, match=r"structure=Learning\(...\)"):
        load(tmp_path / "m")


def test_plain_values_survive(tmp_path):
    values = {"t": (1, [2.5, None]), "d": {1: {"$x": {3}}}, "inf": -np.inf, "big": 2**70, "r": range(3)}
    write_model(tmp_path / "m", {**values, "s": sparse.eye_array(2)})
    content = read_model(tmp_path / "m")
    assert content.pop("s").toarray().tolist() == [[1, 0], [0, 1]]
    assert content == values


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, model = path.read_bytes(), load(path)
    with pytest.raises(TypeError, match=r"cannot save model\.thing"):
        write_model(path, {"thing": object()})

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space left"):
        model.save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_a_file_cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ModelFileError, match="truncated"):
        load(path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("manifest.json", lambda text: json.dumps({**json.loads(text), "version": 99}), "newer"),
        ("manifest.json", lambda text: "[1]", "not a structsvm model"),
        ("manifest.json", lambda text: text.replace(b"StructuredSVM", b"load"), "unknown estimator"),
        ("manifest.json", lambda text: text.replace(b'"Chain"', b'"os.system"'), "unknown structure"),
        ("manifest.json", lambda text: text.replace(b'"n_inputs": 3', b'"n_inputs": 9'), "weights"),
        ("arrays/0.npy", lambda data: npy(np.zeros(5)), "weights"),
        ("arrays/1.npy", lambda data: npy(np.full(21, np.nan)), "NaN"),
        ("arrays/0.npy", lambda data: npy(np.array([print])), "only numbers and text"),
        ("arrays/0.npy", lambda data: data.replace(b"(21,), }" + b" " * 9, b"(21000000000,), }"), "not its size"),
    ],
)
def test_a_file_that_is_not_as_it_says(path, name, change, message):
    rewrite(path, name, change)
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_damage_anywhere_is_refused_or_harmless(path):
    original, coef, rng = path.read_bytes(), load(path).coef_, np.random.default_rng(0)
    refused = 0
    for position in rng.integers(len(original), size=300):
        damaged = bytearray(original)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert np.array_equal(load(path).coef_, coef)
        except ModelFileError:
            refused += 1
    assert refused > 200


@dataclasses.dataclass(slots=True)
class Centred(Classes):
    mean: object = 0.0
    inner: object = dataclasses.field(default_factory=Multiclass)

    def initialize(self, X, Y):
        self.mean = X.mean(axis=0) + 3
        self.inner.initialize(X, Y)

    def joint_feature(self, x, y):
        return self.inner.joint_feature(x - self.mean, y)


def test_slots_inner_structures_and_reused_structures_are_saved(tmp_path):
    X, Y = random_classes(0)
    model = StructuredSVM(StructuredSVM(Centred()).fit(X, Y).structure_).fit(X, Y)
    model.save(tmp_path / "m")
    assert load(tmp_path / "m", Centred()).objective(X, Y) == model.objective(X, Y)


def test_a_learned_function_cannot_be_saved(tmp_path):
    class Closure(Classes):
        def __init__(self):
            self.shift = lambda: 0

        def initialize(self, X, Y):
            self.shift = lambda: X.mean()

    with pytest.raises(TypeError, match="shift"):
        StructuredSVM(Closure()).fit(*random_classes(0)).save(tmp_path / "m")
