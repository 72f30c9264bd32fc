"""Segment noisy images with an associative network, and draw them in segmentation.png. This needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from structsvm import StructuredSVM
from structsvm.structures import Graph, grid

rng = np.random.default_rng(0)
shapes = 1 * (gaussian_filter(rng.normal(size=(6, 60, 60)), (0, 5, 5)) > 0)
noisy = shapes + 0.8 * rng.normal(size=shapes.shape)
X = list(map(grid, noisy))

model = StructuredSVM(Graph(associative=True), C=0.1).fit(X[:4], list(shapes[:4]))
print(f"certificate ({model.certificate_}): the optimum lies in [{model.dual_:.1f}, {model.primal_:.1f}]")

found = {"each pixel alone": noisy[4:] > 0.5, "graph cut": np.reshape(model.predict(X[4:]), shapes[4:].shape)}
columns = {"noisy": noisy[4:]} | {f"{name}: {np.mean(y == shapes[4:]):.0%}": y for name, y in found.items()}
figure, panels = plt.subplots(2, 4, figsize=(8, 4.3), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for axes, (title, images) in zip(panels.T, (columns | {"truth": shapes[4:]}).items()):
    axes[0].set_title(title, fontsize="medium")
    for ax, image in zip(axes, images):
        ax.imshow(image, cmap="gray")
figure.savefig("segmentation.png")
