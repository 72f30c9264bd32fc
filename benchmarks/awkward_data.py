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
