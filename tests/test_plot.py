"""Each picture is checked through what it put on the axes."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import same_color
from sklearn.exceptions import NotFittedError

from structsvm import EnclosingBall, MulticlassSVM, OneClassSVM, OutputCodeSVM, StructuredSVM, plot
from structsvm.plot.canvas import RED
from structsvm.structures import Chain, Graph, grid

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLASSES = np.repeat(["left", "right", "up"], 20)
POINTS = np.repeat([[-4, 0], [4, 0], [0, 6]], 20, axis=0) + np.random.default_rng(0).normal(size=(60, 2))


@pytest.fixture(autouse=True)
def render_and_close():
    pyplot.switch_backend("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def scattered(ax):
    return {each.get_label(): each for each in ax.collections}


def test_the_boundary_of_a_ball_is_its_circle():
    model = EnclosingBall(nu=0.3).fit(POINTS)
    ax = plot.one_class(model, POINTS)
    boundary = np.concatenate([path.vertices for path in ax.collections[1].get_paths()])
    assert np.linalg.norm(boundary - model.center_, axis=1) == pytest.approx(model.radius_, rel=1e-3)
    assert np.array_equal(scattered(ax)["outlier"].get_offsets(), POINTS[model.predict(POINTS) < 0])


def test_identical_points_in_a_table():
    table = pd.DataFrame(np.ones((5, 2)), columns=["a", "b"])
    assert len(scattered(plot.one_class(OneClassSVM().fit(table), table))["inlier"].get_offsets()) == 5


def test_the_grid_has_nu_down_and_gamma_across():
    panels = plot.one_class_grid(POINTS, [0.1, 0.5], [0.05, 0.1, 0.2]).axes
    outside = np.reshape([len(scattered(ax)["outlier"].get_offsets()) for ax in panels], (2, 3))
    assert outside[0].max() <= 6 < outside[1].min() and outside.max() <= 30
    assert panels[2].get_title() == "gamma = 0.2" and panels[3].get_ylabel() == "nu = 0.5"


def test_each_class_lies_on_a_tint_of_its_own_colour():
    _, given = pyplot.subplots()
    assert plot.regions(MulticlassSVM().fit(POINTS, CLASSES), POINTS, CLASSES, ax=given) is given
    (image,) = given.images
    left, right, bottom, top = image.get_extent()
    assert image.origin == "lower" and list(scattered(given)) == ["left", "right", "up"]
    for points in given.collections:
        share = (points.get_offsets().mean(axis=0) - [left, bottom]) / [right - left, top - bottom]
        column, row = (share * len(image.get_array())).astype(int)
        assert np.allclose(image.get_array()[row, column], 0.72 + 0.28 * points.get_facecolor()[0, :3], atol=0.01)


def test_code_matrix():
    model = OutputCodeSVM(["all_pairs", "minimal"]).fit(POINTS, CLASSES)
    ax = plot.code_matrix(model)
    cells = np.reshape(ax.collections[0].get_array(), (3, 5, 3))
    assert np.array_equal(np.sign(cells[..., 2] - cells[..., 0]), model.code_)  # blue less red
    assert [label.get_text() for label in ax.get_yticklabels()] == ["left", "right", "up"]


def test_convergence_follows_the_history():
    models = {solver: MulticlassSVM(solver=solver).fit(POINTS, CLASSES) for solver in ("n_slack", "cutting_plane")}
    ax = plot.convergence(models)
    assert [line.get_label() for line in ax.lines] == list(models)
    for line, model in zip(ax.lines, models.values()):
        assert np.allclose(line.get_xydata(), [[entry["seconds"], entry["gap"]] for entry in model.history_])


def test_a_gap_of_zero_stays_on_the_log_scale():
    model = MulticlassSVM().fit(POINTS, CLASSES)
    model.history_[-1]["gap"] = 0.0
    assert plot.convergence(model).lines[0].get_ydata()[-1] > 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_transitions_run_from_row_to_column(kernel):
    X = [np.eye(2)[[0, 1, 1, 1, 1, 1]]]
    model = StructuredSVM(Chain(), C=10, kernel=kernel).fit(X, [list("abcabc")])
    assert plot.transitions(model).images[0].get_array().argmax(axis=1).tolist() == [1, 2, 0]


def test_the_table_of_a_graph():
    model = StructuredSVM(Graph()).fit([grid(np.eye(3))], [np.eye(3, dtype=int).ravel()])
    assert np.array_equal(plot.transitions(model).images[0].get_array(), model.structure_.tables(model.coef_)[1])


def test_words_show_all_the_ink_and_mark_only_mistakes(ocr):
    X, Y = ocr.X[::1000], ocr.Y[::1000]
    ax = plot.words(X, Y, {"model": [["?", *y[1:]] for y in Y]})
    assert ax.images[0].get_array().sum() == sum(x.sum() for x in X)
    assert [text.get_text() for text in ax.texts if same_color(text.get_color(), RED)] == ["?"] * len(X)


def test_a_graph_rings_its_mistakes():
    positions = {"a": (0, 0), "b": (1, 0), "c": (1, 1)}
    ax = plot.graph(nx.path_graph("abc"), ["x", "y", "y"], {"c": "x", "b": "y", "a": "x"}, positions=positions)
    drawn = {name: scattered(ax)[name].get_offsets().tolist() for name in ("x", "y", "wrong")}
    assert drawn == {"x": [[0, 0]], "y": [[1, 0], [1, 1]], "wrong": [[1, 1]]}


def test_a_graph_of_arrays_with_an_isolated_node():
    ax = plot.graph((np.eye(3), [(2, 0)]), np.array([0, 1, 0]))
    (edge,) = ax.collections[0].get_segments()
    assert np.array_equal(edge, scattered(ax)["0"].get_offsets()) and "wrong" not in scattered(ax)


def test_mistakes_are_named_and_leave_no_figure(ocr):
    model = MulticlassSVM().fit(POINTS, CLASSES)
    directions = StructuredSVM(Graph()).fit([grid(np.eye(2), by_direction=True)], [[1, 0, 0, 1]])
    for message, function, *arguments in [
        ("two features", plot.regions, model, np.ones((60, 3)), CLASSES),
        ("60 points", plot.regions, model, POINTS, CLASSES[:5]),
        ("at least one", plot.one_class_grid, POINTS, [], [1]),
        ("needs an OutputCodeSVM", plot.code_matrix, model),
        ("a Chain or a Graph", plot.transitions, model),
        ("a table for each feature", plot.transitions, directions),
        ("'model' needs a label", plot.words, ocr.X[:1], ocr.Y[:1], {"model": ["a"]}),
        ("word 0 has shape", plot.words, [POINTS], [CLASSES]),
        ("3 nodes, but labels has 2", plot.graph, nx.path_graph(3), [0, 1]),
        ("nothing for node 1", plot.graph, nx.path_graph(2), {0: "a"}),
    ]:
        with pytest.raises(ValueError, match=message):
            function(*arguments)
    with pytest.raises(NotFittedError):
        plot.convergence(MulticlassSVM())
    assert not pyplot.get_fignums()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plot.graph(nx.path_graph(2), [0, 1])


def test_matplotlib_loads_only_to_draw():
    script = """
import sys, structsvm
assert "structsvm.plot" not in sys.modules
assert structsvm.plot.graph and "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_labels_stay_text():
    names = ["$$", "$5-$10", "_other"]
    classes = np.repeat(names, 20)
    model, chain = OutputCodeSVM().fit(POINTS, classes), StructuredSVM(Chain(), tol=0.5).fit([POINTS], [classes])
    drawn = [
        plot.regions(model, POINTS, classes).get_legend().get_texts(),
        plot.graph(nx.path_graph(3), names).get_legend().get_texts(),
        plot.convergence(dict.fromkeys(names, chain)).get_legend().get_texts(),
        plot.code_matrix(model).get_yticklabels(),
        plot.transitions(chain).get_xticklabels(),
        plot.words([np.zeros((3, 128))], [names], {"$$": [names]}).texts[:6:2],
    ]
    for texts in drawn:
        assert [(text.get_text(), text.get_parse_math()) for text in texts] == [(name, False) for name in names]


def test_reliability_has_a_dot_for_each_bin_that_is_used():
    ax = plot.reliability({"mine": ([0.12, 0.18, 0.95], [False, True, True])})
    assert np.allclose(ax.collections[0].get_offsets(), [[0.15, 0.5], [0.95, 1]])
    assert ax.get_legend().get_texts()[0].get_text() == "mine: calibration error 25.0%"


def test_links_are_coloured_by_their_truth():
    for ax in (
        plot.alignment("ab", ["$x$", "y"], [(0, 0), (1, 0)], [(0, 0), (1, 1)]),
        plot.fold("ACGU", [(0, 3), (0, 2)], [(0, 3), (1, 2)]),
    ):
        assert [line.get_color() for line in ax.lines] == ["#b8b8b8", "#0072b2", "#d62728"]
        assert not any(text.get_parse_math() for text in ax.texts)
    with pytest.raises(ValueError, match="outside the 2 by 2 items"):
        plot.fold("AC", [(0, 2)])
