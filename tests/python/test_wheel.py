"""The manylinux wheel, alone in a new environment. scripts/python-tests.sh builds it."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WHEEL = os.environ.get("ORTHIC_WHEEL")
STORED = Path(__file__).parents[1] / "data/version-1"
# Those of the libraries that manylinux promises which Orthic uses.
ON_EVERY_SYSTEM = r"(libc|libm|libdl|libpthread|libz)\.so\.\d|ld-linux.*|linux-vdso.*"
TICKETS = ("text,category\n" + "My card is late.,late\nIt broke.,broken\n" * 40).encode()

pytestmark = pytest.mark.skipif(
    not WHEEL, reason="ORTHIC_WHEEL must name what `make wheel` builds on Debian or Ubuntu"
)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = sys.executable, "-m", "pip", "--isolated", "--python", folder / "bin/python"
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-compile", WHEEL], check=True)
    return folder


@pytest.fixture(scope="module")
def site(venv):
    return next(venv.glob("lib/*/site-packages"))


def run(*words, status=0, cwd=None, **variables):
    """With no environment variables but those given."""
    done = subprocess.run(words, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_it_is_a_manylinux_wheel_that_brings_no_other_package(site):
    assert "-abi3-manylinux_2_" in WHEEL
    assert [path.name.split("-")[0] for path in site.glob("*.dist-info")] == ["orthic"]


def test_every_library_is_inside_it_or_on_every_system(site):
    outside = {}
    for path in site.glob("orthic/**/*"):
        if path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            lines = run(shutil.which("ldd"), path).splitlines()
            names = {Path(line.split()[0]).name for line in lines if str(site) not in line}
            outside[path.name] = {name for name in names if not re.fullmatch(ON_EVERY_SYSTEM, name)}
    # PyTorch brings libgomp, and only the PyTorch front loads _core.
    assert outside == {
        "orthic": set(),
        "_trainer.abi3.so": set(),
        "_core.abi3.so": {"libgomp.so.1"},
    }


def test_every_bundled_library_has_its_licence(site):
    licences = next(site.glob("*.dist-info/licenses/bundled"))
    bundled = [re.sub(r"-\w{8}\.so", ".so", path.name) for path in site.glob("orthic.libs/*")]
    listed = re.findall(r"^(lib\S+): \S+ \S+$", (licences / "SOURCES").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted([*bundled, "libarchive.a"])
    for name in listed:
        (notice,) = licences.glob(re.match(r"[a-z0-9]+", name)[0] + "*/copyright")
        assert "Copyright" in notice.read_text()
    assert "GNU LESSER GENERAL PUBLIC" in next(licences.glob("libcsv*/LGPL-2.1")).read_text()


def test_the_command_trains_alike_on_compressed_files(venv, tmp_path):
    files = {"csv": TICKETS, "csv.gz": gzip.compress(TICKETS)}
    files |= {"csv.xz": lzma.compress(TICKETS), "csv.bz2": bz2.compress(TICKETS)}
    flags = "--text_field=text", "--num_iterations=2", "--sequence_length=8", "--n_layer=1"
    for kind, content in files.items():
        (tmp_path / f"a.{kind}").write_bytes(content)
        run(venv / "bin/orthic", "train", f"--data=a.{kind}", f"--out={kind}", *flags, cwd=tmp_path)
    assert len({(tmp_path / kind / "model.safetensors").read_bytes() for kind in files}) == 1


def test_python_trains_an_adapter_and_exports_it(venv, tmp_path):
    config = shutil.copytree(STORED / "llama", tmp_path / "base") / "config.json"
    config.write_text(config.read_text().replace('embeddings": 8,', 'embeddings": 64,'))
    (tmp_path / "a.csv").write_bytes(TICKETS)
    script = """import orthic, pydoc
fields = {"prompt_field": "text", "completion_field": "category"}
orthic.train(init="base", data="a.csv", out="run", epochs=1, lr=0.01, **fields)
before, after = (orthic.load(name).evaluate("a.csv", **fields)["loss"] for name in ("base", "run"))
assert after < before, (before, after)
orthic.load("run").export("merged")
assert "train" in pydoc.render_doc(orthic)
assert "libgomp" not in open("/proc/self/maps").read()
print("version", orthic.__version__)"""
    printed = run(venv / "bin/python", "-c", script, cwd=tmp_path)
    assert f"version {Path(WHEEL).name.split('-')[1]}\n" in printed
    assert (tmp_path / "run/adapter_model.safetensors").exists()
    assert (tmp_path / "merged/model.safetensors").exists()


@pytest.mark.parametrize(
    "line",
    [
        "import orthic; orthic.Muon",
        "from orthic import layer_norm",
        "from orthic.optim import Muon",
        "import orthic.nn.mole",
        "import orthic.schedulers",
    ],
)
def test_a_name_that_needs_pytorch_says_what_to_install(venv, line):
    last = run(venv / "bin/python", "-c", line, status=1).splitlines()[-1]
    assert re.fullmatch(
        r"ModuleNotFoundError: orthic\.\w+ needs PyTorch.*pip install 'torch.*", last
    )


def test_beside_pytorch_it_loads_no_second_openmp(site):
    script = "import orthic; orthic.rms_norm; print(open('/proc/self/maps').read())"
    mapped = set(run(sys.executable, "-c", script, PYTHONPATH=str(site)).split())
    assert str(site / "orthic/_core.abi3.so") in mapped
    assert len([path for path in mapped if "libgomp" in path]) == 1


def test_under_a_launcher_it_says_how_to_get_mpi(venv, tmp_path):
    (tmp_path / "a.txt").write_bytes(TICKETS)
    words = venv / "bin/orthic", "train", "--data=a.txt", "--out=run"
    printed = run(*words, status=2, cwd=tmp_path, OMPI_COMM_WORLD_SIZE="2")
    assert "has no MPI" in printed and "install Open MPI" in printed
