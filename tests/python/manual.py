"""The code blocks of the manual's pages, and a shell that runs them as a reader would."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
NOT_RUN = {
    r"make (test|bench|test-gpu)\b": "it is this suite, takes an hour, or needs a GPU",
    r"make demo": "it builds anew; test_docs.py runs its two commands",
    r"make wheel": "scripts/python-tests.sh builds it, and test_wheel.py uses it",
    r"make && cmake --install": "tests/install.sh does that",
    r"apt install": "scripts/packages.sh has done that",
    r"pip install": "scripts/python-tests.sh has done that",
    r"hf download": "test_guides.py downloads the model, and is skipped if it cannot",
    r"micromamba|LD_LIBRARY_PATH": "scripts/duckdb.sh and test_data.py do that",
    r"ollama": "it needs Ollama's server",
    r"srun": "it needs Slurm",
    r"torchrun": "test_train_script.py runs it",
    r"TORCHTITAN_ROOT": "test_gpu_benchmark.py runs it",
}
MPI_VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    skipped = "|".join(["#", "$", *NOT_RUN])
    return [line for line in lines if not re.match(skipped, line)]


def run_commands(page, folder, programs):
    """What each command printed, by its line. `programs` is the folder that holds `orthic`."""
    variables = os.environ | MPI_VARIABLES | {"PATH": f"{programs}:{os.environ['PATH']}"}
    printed = {}
    for line in commands(page):
        done = subprocess.run(
            line, shell=True, cwd=folder, env=variables, capture_output=True, errors="replace"
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        printed[line] = done.stdout
    return printed


def run_python(page, **names):
    """The page's blocks as one script. Returns its variables."""
    for block in blocks(page, "python"):
        exec(block, names)
    return names
