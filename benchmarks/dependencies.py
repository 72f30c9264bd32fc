"""The dependency parser on the English Web Treebank, against UDPipe 1."""

import gzip
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from ufal import udpipe

from benchmarks.harness import data_path, peak_megabytes
from structsvm import load
from structsvm.io import read_dependencies


def udpipe_parser(treebank, path):
    """Train UDPipe's default networks briefly. Their size, and so their speed, does not depend on the iterations."""
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText("".join(tree.conllu() for tree in islice(treebank, 1500)))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.append(sentence)
    path.write_bytes(udpipe.Trainer.train("morphodita_parsito", sentences, [], "none", "iterations=1", "iterations=1"))
    return udpipe.Model.load(str(path))


def run(bench):
    train, dev, test = (data_path(f"ud/en_ewt-ud-{part}.conllu.gz") for part in ("train", "dev", "test"))
    second, gold = bench.reference_second(), read_dependencies(test)
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ["-m", "structsvm", "train", "dependency-parser", "-q", "-o", f"{name}/model"]
        peak_megabytes(*command, dev)  # compile
        began = time.perf_counter()
        peak, _ = peak_megabytes(*command, train)
        seconds, parser = (time.perf_counter() - began) / second, load(folder / "model")
        size = (folder / "model").stat().st_size / 2**20
        bench.row("Training", f"{seconds:.0f} ref. s, {peak:.0f} MB, gap {parser.gap_:.1%}; file {size:.0f} MB")
        for case, trees, from_text in (
            ("dev", read_dependencies(dev), False),
            ("test", gold, False),
            ("test, raw", gold, True),
        ):
            scores = parser.evaluate(trees, from_text=from_text).as_dict()
            bench.row(f"EWT {case}", ", ".join(f"{name} {each['f1']:.2f}" for name, each in scores.items()))

        words, model = [tree.words for tree in gold], udpipe_parser(read_dependencies(train), folder / "udpipe")
        pipeline = udpipe.Pipeline(model, "horizontal", udpipe.Pipeline.DEFAULT, udpipe.Pipeline.DEFAULT, "conllu")
        lines = "\n".join(map(" ".join, words))
        ours, theirs = bench.race(lambda: parser.predict(words), lambda: pipeline.process(lines))
        rates = [f"{sum(map(len, words)) * second / each.seconds:,.0f} words a ref. s" for each in (ours, theirs)]
        bench.row("Every column, from words", rates[0], f"UDPipe 1 {rates[1]}", theirs.seconds / ours.seconds)

        (folder / "text").write_text(" ".join(tree.text for tree in gold), encoding="utf-8")
        (folder / "words").write_bytes(gzip.decompress(test.read_bytes()))
        for source, options in (("text", ["--text"]), ("words", [])):
            predict = [sys.executable, "-m", "structsvm", "predict", folder / "model", folder / source, *options]
            (folder / "out.conllu").write_bytes(subprocess.check_output(predict))
            validate = [sys.executable, "-m", "udtools.cli", "--lang", "en", "--level", "2", folder / "out.conllu"]
            verdict = subprocess.run(validate, capture_output=True, text=True)
            bench.row(f"The validator at level 2, from {source}", (verdict.stdout + verdict.stderr).splitlines()[-1])

        (more,) = bench.race(lambda: parser.partial_fit(read_dependencies(dev)[:100]), repeats=1)
        note = f"LAS {parser.evaluate(gold).las.f1:.2f}; {more.seconds:.1f} s"
        bench.row("EWT test, after `partial_fit` on 100 dev trees", note)
