"""A classifier into a taxonomy. A class scores the sum of the nodes on its path, and each wrong node costs 1.

Related classes share the weights of their common ancestors, and a near miss costs less than a far one.
"""

from structsvm import Block, DynamicProgram, StructuredSVM, choose
from structsvm.datasets import load_ocr


class Taxonomy(DynamicProgram):
    """An output is a path such as "small/round/a". `paths` lists those of all the classes."""

    def __init__(self, paths):
        self.paths = paths
        self.nodes = sorted({node for path in paths for node in self.ancestors(path)})

    def ancestors(self, path):
        return [path.rsplit("/", up)[0] for up in range(path.count("/") + 1)]

    def blocks(self):
        return [Block("nodes", None, len(self.nodes))]  # None: as many features as the training set has

    def part_features(self, x):
        return [[x]]

    def cells(self, x, y):
        return [(0, 0, self.nodes.index(node)) for node in self.ancestors(y)]

    def output(self, x, cells):
        return max((self.nodes[column] for _, _, column in cells), key=len)

    def recurrence(self, size, scores):
        of = dict(zip(self.nodes, scores[0][0]))
        return choose([sum(of[node] for node in self.ancestors(path)) for path in self.paths])


if __name__ == "__main__":
    shapes = {"tall": "bdfhklt", "hanging": "gjpqy", "small/round": "aceos", "small/humped": "mnru", "small": "ivwxz"}
    path_of = {letter: f"{group}/{letter}" for group, letters in shapes.items() for letter in letters}
    (X, y), (X_test, y_test) = (words.letters() for words in load_ocr().split("small"))

    model = StructuredSVM(Taxonomy(list(path_of.values())), C=0.02).fit(X, [path_of[letter] for letter in y])
    print(f"{-model.score(X_test, [path_of[letter] for letter in y_test]):.2f} wrong nodes in a path, on average")
    for path, score in model.k_best(X_test[0], 3):
        print(f"{score:6.2f}  {path}")
