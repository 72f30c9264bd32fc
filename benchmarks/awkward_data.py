"""Made-up data of the shapes that are hard on a solver: images, and one very long sequence."""

import numpy as np
from scipy.ndimage import gaussian_filter

from structsvm.structures import grid


def images(n_labels, noise, n_images=10, side=100):
    """A pixel's label is the largest of some blurred random fields. Its features are that label, plus noise."""
    rng = np.random.default_rng(0)
    labels = gaussian_filter(rng.normal(size=(n_images, side, side, n_labels)), (0, 6, 6, 0)).argmax(axis=-1)
    features = np.eye(n_labels)[labels] + noise * rng.normal(size=(*labels.shape, n_labels))
    return list(map(grid, features)), list(labels.reshape(n_images, -1))


def sequences(n_sequences, n_tokens=100_000, n_labels=5, n_features=20):
    """The same tokens of a sticky Markov chain, cut into some sequences."""
    rng = np.random.default_rng(0)
    labels = rng.integers(n_labels, size=n_tokens)[np.cumsum(rng.random(n_tokens) < 0.2)]
    features = 0.4 * rng.normal(size=(n_labels, n_features))[labels] + rng.normal(size=(n_tokens, n_features))
    return np.split(features, n_sequences), np.split(labels, n_sequences)
