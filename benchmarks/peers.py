"""CRFsuite and dlib, set up to do the same jobs as structsvm."""

import tempfile
import time
from types import SimpleNamespace

import dlib
import numpy as np
import pycrfsuite

PASSIVE_AGGRESSIVE = {"max_iterations": 10}, "pa"  # its fastest way to about its best accuracy
OCR_LBFGS = {"c2": 1.0, "feature.possible_states": True, "feature.possible_transitions": True}


class CRFsuite:
    """Loading the features is apart from `train`, so that a benchmark can leave it out of the peer's time."""

    def __init__(self, X, Y, params, algorithm="lbfgs"):
        self._folder = tempfile.TemporaryDirectory()
        self._trainer = pycrfsuite.Trainer(algorithm, params, verbose=False)
        for x, y in zip(X, Y):
            self._trainer.append(x, list(y))

    def train(self):
        self._trainer.train(f"{self._folder.name}/model")
        tagger = pycrfsuite.Tagger()
        tagger.open(f"{self._folder.name}/model")
        return tagger


def pixel_names(words):
    return [[["bias", *map(str, np.flatnonzero(letter))] for letter in x] for x in words.X]


def dlib_fit(structure, X, Y, C, absolute_gap):
    """Return the weights, and the seconds spent copying vectors into and out of dlib, which are not its solver's.

    dlib averages the slack, and stops on the absolute gap of that average.
    """
    copying = 0.0

    def untimed(convert):
        def converted(vector):
            nonlocal copying
            began, result = time.perf_counter(), convert(vector)
            copying += time.perf_counter() - began
            return result

        return converted

    def separation_oracle(index, w):
        y_hat = structure.loss_augmented_argmax(X[index], Y[index], as_array(w))
        return structure.loss(Y[index], y_hat), as_vector(structure.joint_feature(X[index], y_hat))

    @untimed
    def as_array(w):
        # Copying a dlib vector out is slow, so do it only when the weights have changed.
        signature = dlib.dot(w, probe)
        if signature != last.signature:
            last.signature, last.array = signature, np.array(list(w))
        return last.array

    @untimed
    def as_vector(phi):
        return dlib.vector(phi.tolist())

    n_weights = len(structure.joint_feature(X[0], Y[0]))
    probe, last = as_vector(np.random.default_rng(0).normal(size=n_weights)), SimpleNamespace(signature=None)
    problem = SimpleNamespace(
        C=C * len(X),
        epsilon=absolute_gap / (C * len(X)),
        num_samples=len(X),
        num_dimensions=n_weights,
        get_truth_joint_feature_vector=lambda index: as_vector(structure.joint_feature(X[index], Y[index])),
        separation_oracle=separation_oracle,
    )
    return np.array(list(dlib.solve_structural_svm_problem(problem))), copying
