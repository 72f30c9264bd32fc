"""What a process loads and compiles."""

import os
import subprocess
import sys

FIT = """
import numba.core.event, numpy as np
from structsvm import StructuredSVM
from structsvm.structures import Chain
with numba.core.event.install_recorder("numba:compile") as compiles:
    StructuredSVM(Chain()).fit([np.eye(2)], ["ab"]).predict([np.eye(2)])
print(len(compiles.buffer))
"""


def python(script, cwd=None, **environment):
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, text=True, cwd=cwd, env=os.environ | environment).strip()


def test_a_second_process_compiles_nothing():
    python(FIT)
    assert python(FIT) == "0"


def test_import_and_help_load_nothing_heavy():
    script = "import sys, structsvm.cli; print({'numpy', 'numba', 'sklearn', 'rich'} & set(sys.modules))"
    assert python(script) == "set()"


def test_the_estimators_load_no_extra():
    script = (
        "import sys; from structsvm import OneClassSVM, StructuredSVM; from structsvm.structures import Chain, Graph;"
        "print({'nltk', 'networkx', 'matplotlib', 'dask'} & set(sys.modules))"
    )
    assert python(script) == "set()"


def test_nothing_loads_torch_until_an_encoder_runs():
    script = (
        "import sys, structsvm.encoders, structsvm.torch; from structsvm import *;"
        "Tagger().fit([['a', 'b']], ['xy']).predict([['a']]); print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert python(script) == "set()"


def test_an_edit_to_a_helper_in_another_file_is_noticed(tmp_path):
    header = "from structsvm.compiled import compiled\n"
    (tmp_path / "caller.py").write_text(header + "from helper import g\n@compiled\ndef f():\n    return g()\n")
    for value in ("1", "2"):
        (tmp_path / "helper.py").write_text(header + f"@compiled\ndef g():\n    return {value}\n")
        assert python("import caller; print(caller.f())", tmp_path) == value


def test_no_writable_cache_folder(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file, so that not even root can make a folder there
    (tmp_path / "kernel.py").write_text("from structsvm.compiled import compiled\n@compiled\ndef f():\n    return 7\n")
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__"))
    assert python("import kernel; print(kernel.f())", tmp_path, **blocked) == "7"


def test_a_damaged_or_full_cache_costs_only_time(tmp_path):
    (tmp_path / "kernel.py").write_text("from structsvm.compiled import compiled\n@compiled\ndef f():\n    return 7\n")
    script, cache = "import kernel; print(kernel.f())", {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); "
    assert python(no_room + script, tmp_path, **cache) == python(script, tmp_path, **cache) == "7"
    for suffix in ("nbi", "nbc"):
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(b"")
        assert python(script, tmp_path, **cache) == "7" and path.stat().st_size


def test_it_says_why_it_cannot_run_uncompiled():
    script = "try:\n    from structsvm import StructuredSVM\nexcept ImportError as error:\n    print(error)"
    assert "NUMBA_DISABLE_JIT" in python(script, NUMBA_DISABLE_JIT="1")
