"""Every code block in the README and docs, and every example, runs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These make an environment or run this suite, which is `.ci/run`'s job, or are timed.
SET_UP = ("make ", "pip ", "python -m benchmarks")
SMALL = {"ocr_2003.py": "--folds 2 --words 40"}


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True, shell=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    assert "warning" not in done.stderr.lower()  # Python prints "UserWarning:", and the commands "warning:"
    return done.stdout


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, request):
    """A page's Python blocks are one script. Its shell blocks run afterwards, in the same folder."""
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (linked := page.parent / (target or page.name)).exists() and (not anchor or anchor in anchors(linked))
    if page.stem in ("encoders", "pytorch"):
        text = text.replace("FacebookAI/roberta-base", request.getfixturevalue("tiny_encoder"))
    (tmp_path / "page.py").write_text("\n".join(blocks(text, "python")), encoding="utf-8")
    run("python page.py", tmp_path)
    commands = [line for block in blocks(text, "sh") for line in block.splitlines() if not line.startswith(SET_UP)]
    run("\n".join(["set -e", *commands]), tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example(script, tmp_path, request):
    command = f"python {shlex.quote(str(script))} {SMALL.get(script.name, '')}"
    if script.name == "wsj.py":
        command = f"NLTK_DATA={shlex.quote(str(request.getfixturevalue('data_dir')))}/nltk_data {command} --trees 60"
    assert run(command, tmp_path)
