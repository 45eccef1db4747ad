import os
import subprocess
import sys

FILES = {
    "__init__": "",
    "settings": "OFFSET = 10\nUNUSED = 0\n",
    "inner": "from saddlepoint.runtime.compiling import kernel\n@kernel\ndef inner(x):\n    return x + 1\n",
    "outer": """
from saddlepoint.runtime.compiling import kernel
from installed import inner
from installed.settings import OFFSET
@kernel
def middle(x):
    return inner.inner(x)
@kernel
def calling(x):
    return 2 * middle(x)
@kernel
def reading(x):
    return x + OFFSET
@kernel
def alone(x):
    return -x
print(*(f"{each(1)}:{len(each.stats.cache_hits)}" for each in (calling, reading, alone)))
""",
}


def test_an_upgrade_recompiles_the_kernels_that_it_reaches_and_no_others(tmp_path):
    def answers_and_cache_hits(**files):
        for name, text in files.items():
            (tmp_path / "installed" / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", "import installed.outer"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "installed").mkdir()
    assert answers_and_cache_hits(**FILES) == ["4:0", "11:0", "-1:0"]
    changed = {"inner": FILES["inner"].replace("+ 1", "+ 2"), "settings": "OFFSET = 10\nUNUSED = 1\n"}
    assert answers_and_cache_hits(**changed) == ["6:0", "11:1", "-1:1"]
    assert answers_and_cache_hits(settings="OFFSET = 20\n") == ["6:1", "21:0", "-1:1"]
