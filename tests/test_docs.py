"""Every code block in the README and docs, and every example, runs."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# These make an environment or run this suite, which is `.ci/run`'s job, or are timed.
SET_UP = ("make ", "pip ", "python -m benchmarks")
SMALL = {"ocr_2003.py": "--folds 2 --words 40"}


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True, shell=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    assert "warning" not in done.stderr.lower()  # Python prints "UserWarning:", and the commands "warning:"
    return done.stdout


@pytest.fixture
def run_here(tmp_path, monkeypatch, capsys):
    """Run a script in this process, as starting another takes longer than most scripts do."""

    def run_script(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            runpy.run_path(str(script), run_name="__main__")
        assert not [each.message for each in caught if issubclass(each.category, UserWarning | RuntimeWarning)]
        return capsys.readouterr().out

    return run_script


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, request, run_here):
    """A page's Python blocks are one script. Its shell blocks run afterwards, in the same folder."""
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (linked := page.parent / (target or page.name)).exists() and (not anchor or anchor in anchors(linked))
    if page.stem in ("encoders", "pytorch"):
        text = text.replace("FacebookAI/roberta-base", request.getfixturevalue("tiny_encoder"))
    (tmp_path / "page.py").write_text("\n".join(blocks(text, "python")), encoding="utf-8")
    if page.stem == "scaling":  # Dask's workers import the script
        run("python page.py", tmp_path)
    else:
        run_here(tmp_path / "page.py")
    commands = [line for block in blocks(text, "sh") for line in block.splitlines() if not line.startswith(SET_UP)]
    run("\n".join(["set -e", *commands]), tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example(script, tmp_path, request, run_here):
    if script.name == "wsj.py":  # NLTK reads its variable at import
        corpora = shlex.quote(f"{request.getfixturevalue('data_dir')}/nltk_data")
        assert run(f"NLTK_DATA={corpora} python {shlex.quote(str(script))} --trees 60", tmp_path)
    else:
        assert run_here(script, *SMALL.get(script.name, "").split())


def test_the_gallery_has_every_example():
    gallery = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    assert set(re.findall(r"images/gallery/(\w+)", gallery)) == {script.stem for script in ROOT.glob("examples/*.py")}
