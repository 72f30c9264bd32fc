"""What a user can see of a stored object through public names, in the form that `expected.json` has."""

import contextlib
import copy
import dataclasses
import gzip
import io
import json
import math
import operator
import pickle
import shlex
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pytest
from nltk import Tree
from persistence.released_cases import MODELS
from persistence.released_data import FOLDER
from scipy import sparse

from structsvm import Structure, Tagger, load
from structsvm.cli import main
from structsvm.grammar import Grammar
from structsvm.persistence.model_file import read_model, write_model
from structsvm.persistence.upgrades.version_2 import upgraded_file

TEXT = "We saw a dog.Ada left Oslo. Cats ran."
LONGEST = 120  # characters of JSON, beyond which only a checksum is kept


def recorded(folder):
    return json.loads((FOLDER / folder / "expected.json").read_text(encoding="utf-8"))


def unpickled(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


def plain(value):
    """Return a value as JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.10g}") if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Tree):
        return value.pformat(margin=9999)
    if isinstance(value, Grammar):
        return sorted(value.to_string().splitlines())
    if sparse.issparse(value):
        return plain(value.toarray())
    if hasattr(value, "get_params"):
        return {"class": type(value).__name__} | plain(value.get_params(deep=False))
    if hasattr(value, "as_dict"):
        return plain(value.as_dict())
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if dataclasses.is_dataclass(value) and not isinstance(value, Structure):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
        return {name: plain(getattr(value, name)) for name in names if not name.startswith("_")}
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, Sequence):
        return [plain(each) for each in value]
    return value.__name__ if callable(value) else type(value).__name__


def checksum(numbers):
    """Return sums that tolerate rounding, but notice a change of a value, a sign or a place."""
    places = np.flatnonzero(numbers := np.ravel(numbers))
    values = numbers[places]
    return [len(numbers), float(f"{abs(values).sum():.8g}"), float(f"{values @ np.cos(places):.8g}")]


def brief(value):
    """Return a value as plain data, or a long one as checksums of its floats and of all the rest."""
    if len(json.dumps(value := plain(value))) <= LONGEST:
        return value
    floats = []
    rest = json.loads(json.dumps(value, sort_keys=True), parse_float=lambda text: floats.append(float(text)))
    return {"crc": zlib.crc32(json.dumps(rest).encode()), "floats": checksum(floats)}


def assert_holds(found, expected, where=""):
    """A dict may have gained keys, as an estimator may gain parameters."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, each in expected.items():
            assert key in found, f"{where} has lost {key}"
            assert_holds(found[key], each, f"{where}/{key}")
    elif isinstance(expected, list) and isinstance(found, list):
        assert len(found) == len(expected), where
        for place, pair in enumerate(zip(found, expected)):
            assert_holds(*pair, f"{where}/{place}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-6), where
    else:
        assert found == expected, where


def attribute(name):
    return lambda model, data: operator.attrgetter(name)(model)


def of_inputs(method, **options):
    return lambda model, data: getattr(model, method)(data.test[0], **options)


def of_one_input(method):
    return lambda model, data: getattr(model, method)(first_input(data))


def first_input(data):
    X = data.test[0]
    return X.to_numpy()[0] if hasattr(X, "to_numpy") else X[0]


def ranked(model, data, **options):
    """Outputs that tie may come in any order, so they are known by their values alone."""
    found = model.k_best(first_input(data), 4, **options)
    values = np.array([value for _, value in found])
    return [[y if np.isclose(values, value, 0, 1e-7).sum() == 1 else None, value] for y, value in found[:3]]


def weights(coef):
    return dict(coef) if isinstance(coef, Mapping) else [np.shape(coef), *checksum(np.asarray(coef))]


def history(model, data):
    return [[entry.get(key) for key in ("iteration", "primal", "dual", "round", "rounds")] for entry in model.history_]


ATTRIBUTES = """
    primal_ dual_ gap_ n_iter_ converged_ certificate_ temperature_ marginals_
    labels_ classes_ vocabulary_ n_features_in_ feature_names_in_ intercept_
    support_ support_vectors_ dual_coef_ rho_ offset_ radius_ center_
    code_ min_distance_ task_losses_ error_bound_ best_params_
    structure_.labels_ structure_.feature_names_ structure_.edges_ structure_.mean_
    tagger_.labels_ tagger_.vocabulary_
"""

#: A model is asked those of these questions that it could answer when it was stored.
QUESTIONS = {
    **{name: attribute(name) for name in ATTRIBUTES.split()},
    "class": lambda model, data: type(model).__name__,
    "class of structure_": lambda model, data: type(model.structure_).__name__,
    "history_": history,
    "coef_": lambda model, data: weights(model.coef_),
    "tagger_.coef_": lambda model, data: weights(model.tagger_.coef_),
    "tables": lambda model, data: [weights(each) for each in model.structure_.tables(model.coef_)],
    "predict": of_inputs("predict"),
    "predict_confidence": of_inputs("predict_confidence"),
    "predict_proba": of_inputs("predict_proba"),
    "decision_function": of_inputs("decision_function"),
    "score_samples": of_inputs("score_samples"),
    "task_scores": of_inputs("task_scores"),
    "entities": of_inputs("entities", confidence=True),
    "count_entities": of_inputs("count_entities"),
    "predict_marginals": of_one_input("predict_marginals"),
    "max_marginals": of_one_input("max_marginals"),
    "k_best": ranked,
    "k_best probabilities": lambda model, data: ranked(model, data, probabilities=True),
    "predict_text": lambda model, data: model.predict_text(TEXT),
    "score": lambda model, data: model.score(*data.test),
    "objective": lambda model, data: model.objective(*data.train),
}


def parameters(model):
    """Each is kept apart from the others, so that a later release may add to them."""
    params = model.get_params(deep=False)
    return {name: parameters(each) if hasattr(each, "get_params") else brief(each) for name, each in params.items()}


def at_temperature_1(model):
    """Earlier releases gave the probabilities of a model that was not calibrated. This is the changelog's way back."""
    twin = copy.copy(model)
    twin.model_ = model.model_.at_temperature(1.0)
    return twin


def answer(question, model, data):
    if question == "get_params":
        return parameters(model)
    if question in ("predict_confidence", "entities", "k_best probabilities") and model.temperature_ is None:
        model = at_temperature_1(model)
    return brief(QUESTIONS[question](model, data))


def assert_answers(model, data, expected):
    for question, each in expected.items():
        assert_holds(answer(question, model, data), each, question)


def assert_answers_after_training(model, data, expected):
    """A model that has been trained further lists no words but those of its features."""
    lists_words = getattr(model, "vocabulary_", None) is not None
    assert_answers(model, data, {name: each for name, each in expected.items() if lists_words or name != "vocabulary_"})


def assert_overlaps(model, dual, primal):
    """Two certificates of one optimum have a value in common."""
    assert model.converged_
    assert model.dual_ <= primal + 1e-7
    assert model.primal_ >= dual - 1e-7


def run(command):
    """Return what a command prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(shlex.split(command)) == 0
    return printed.getvalue()


def opened_from_command(path, train):
    """Open in Python the model that these options of `train` made."""
    if not train.startswith("tagger"):
        return load(path)
    functions = {}
    exec(Path("features.py").read_text(encoding="utf-8"), functions)
    features = functions["endings"] if "--features" in train else None
    extra = functions["lengths"] if "--extra-features" in train else None
    return Tagger.load(path, features=features, extra_features=extra)


def calibrated_copy(path):
    """Return a file like this one, with the temperature 1 if it has none. It may need code that is not at hand."""
    content = upgraded_file(read_model(path))
    content["state"]["model_"]["temperature"] = content["state"]["model_"]["temperature"] or 1.0
    write_model("calibrated.ssvm", content)
    return "calibrated.ssvm"


def printed(command):
    """Return a command's output, as values if it is JSON."""
    if "--confidence" in command or "--k-best" in command:
        command = command.replace("model.ssvm", calibrated_copy("model.ssvm"))
    text = run(command)
    if "--json" not in command:
        return text
    if command.startswith("predict"):
        return brief([json.loads(line) for line in text.splitlines()])
    values = json.loads(text)
    if "count_failures" in values:  # true by default since version 2, and none of these sentences fails
        values["count_failures"] = "--count-failures" in command
    return values if command.startswith("inspect") else {key: brief(value) for key, value in values.items()}


def train(model, case):
    """Take those of a case's steps that a checkpoint keeps."""
    data, steps = case.data(), case.steps.split()
    X, Y = data.train
    if "weighted" in steps:
        model.fit(X, Y, sample_weight=1 + np.arange(len(X)) % 3)
    else:
        model.fit(X, Y)
    if "more" in steps:
        model.partial_fit(*data.more)
    return model


def described(kind, name, value):
    """Return the facts about an object in the pickle of a kind."""
    if kind == "structures":
        return structure_facts(*value, MODELS[name].data())
    if kind == "grammars":
        return grammar_facts(*value)
    if kind == "results":
        return result_facts(value)
    return plain(value)


def structure_facts(structure, coef, data):
    x, y = data.train[0][0], data.train[1][0]
    learnt = {name: brief(getattr(structure, name, None)) for name in ("labels_", "feature_names_", "edges_")}
    phi = structure.joint_feature(x, y)
    return learnt | {
        "params": plain(structure),
        "argmax": brief(structure.argmax(first_input(data), coef)),
        "joint_feature": plain(weights(phi.toarray().ravel() if sparse.issparse(phi) else phi)),
    }


def grammar_facts(grammar, words):
    return {
        "rules": brief(grammar),
        "start": plain(grammar.start),
        "parse": plain(grammar.parse(words)),
        "k_best": brief([weight for _, weight in grammar.k_best(words, 3)]),
        "count_parses": plain(grammar.count_parses(words)),
    }


def result_facts(value):
    facts = {"value": brief(value)}
    if hasattr(value, "conllu"):
        facts["conllu"] = brief(
            value.conllu() if value.source else value.conllu().partition("\n")[2]
        )  # less its sent_id
    if hasattr(value, "interval"):
        facts["interval"] = plain(value.interval(n_resamples=20))
    if hasattr(value, "skipped"):
        facts["skipped"] = [str(error) for error in value.skipped]
    for name in ("f1", "error", "sign", "offsets", "fallback", "token_accuracy", "las", "nodes", "edges"):
        if hasattr(value, name):
            facts[name] = brief(getattr(value, name))
    return facts
