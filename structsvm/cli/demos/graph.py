"""`structsvm demo graph`: the topics of linked pages, from their words alone and with their links."""

import argparse

import networkx as nx
import numpy as np

from structsvm import StructuredSVM
from structsvm.cli import report
from structsvm.cli.demos import picture
from structsvm.structures import Graph
from structsvm.training.progress import note

_TOPICS = ("arts", "science", "sport")
_N_SITES, _N_PAGES, _LINKS_PER_PAGE = 10, 120, 2
_N_WORDS, _WORDS_PER_PAGE, _TELLING = 60, 12, 0.25  # the last is the share of words that are chosen for the topic
_SAME_TOPIC = 0.8  # the share of links that are chosen for it


def run(args: argparse.Namespace) -> None:
    picture.check(args.plot)
    rng = np.random.default_rng(0)
    X, Y = zip(*[_site(rng) for _ in range(_N_SITES)])
    X_test, Y_test = zip(*[_site(rng) for _ in range(_N_SITES)])
    console = report.results()
    console.print(f"Generated sites of {_N_PAGES} linked pages: {_N_SITES} to train on, {_N_SITES} to test on.")

    note("Training on words alone")
    alone = StructuredSVM(Graph(), C=args.C).fit(list(map(nx.create_empty_copy, X)), Y)
    note("Training on words and links")
    linked = StructuredSVM(Graph(), C=args.C).fit(X, Y)

    models = {"words alone": alone, "words and links": linked}
    found = dict(zip(models, [alone.predict(list(map(nx.create_empty_copy, X_test))), linked.predict(X_test)]))
    rows = [
        [name, f"{np.mean(np.array(found[name]) == Y_test):.1%}", f"{model.gap_:.2%}", model.certificate_]
        for name, model in models.items()
    ]
    console.print(report.table(["model", "pages right", "gap", "certificate"], rows))
    _, table = linked.structure_.tables(linked.coef_)
    rows = [[topic, *(f"{weight:+.2f}" for weight in row)] for topic, row in zip(linked.structure_.labels_, table)]
    console.print(report.table(["weight of a link", *linked.structure_.labels_], rows))
    console.print(report.certificate(linked), soft_wrap=True)

    if args.plot:
        from structsvm import plot

        figure, positions = picture.figure(9, 4.6), nx.kamada_kawai_layout(X_test[0])
        for ax, (name, (topics, *_)) in zip(figure.subplots(1, 2), found.items()):
            plot.graph(X_test[0], topics, Y_test[0], positions=positions, ax=ax)
            ax.set_title(f"{name}: {np.sum(np.array(topics) != Y_test[0])} of {_N_PAGES} pages wrong")
        picture.save(figure, args.plot)


def _site(rng: np.random.Generator) -> tuple[nx.Graph, list[str]]:
    """A page's words hint at its topic, and most of its links stay within the topic."""
    site, topics = nx.Graph(), rng.integers(len(_TOPICS), size=_N_PAGES)
    for page, topic in enumerate(topics):
        own = rng.choice(np.arange(topic, _N_WORDS, len(_TOPICS)), _WORDS_PER_PAGE)
        words = np.where(rng.random(_WORDS_PER_PAGE) < _TELLING, own, rng.integers(_N_WORDS, size=_WORDS_PER_PAGE))
        site.add_node(page, features=np.bincount(words, minlength=_N_WORDS))
    for page in np.arange(_N_PAGES).repeat(_LINKS_PER_PAGE).tolist():
        targets = np.flatnonzero((topics == topics[page]) | (rng.random() > _SAME_TOPIC))
        site.add_edge(page, int(rng.choice(targets[targets != page])))
    return site, [_TOPICS[topic] for topic in topics]
