"""Records short runs on data that releases may read differently, beside that data.

Usage: data_runs.py BUILD FOLDER
"""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from runs import write_shard

COMMON = (
    "--model_dim 2 --n_layer 1 --n_head 1 --sequence_length 8 --batch_size 2 --num_iterations 2 "
    "--optimizer lion --warmdown_ratio 0 --val_loss_every 0 --keep_checkpoints 1 --vocab_size 128"
)
RUNS = {
    "folder": "--data data/set",
    "table": "--data data/set/more.csv --text_field text",
    "shards": "--data data/shards --val_data data/shards",
}


def rows(name):
    return "".join(json.dumps({"text": f"{name} {i}", "id": i}) + "\n" for i in range(6))


def write_data(data):
    for folder in ("set", "shards/dev"):
        (data / folder).mkdir(parents=True)
    (data / "set/README.md").write_text("# A data set\n")
    for name in ("train.jsonl", "valid.jsonl", "test.jsonl", "more.json"):
        (data / "set" / name).write_text(rows(name))
    (data / "set/packed.jsonl.gz").write_bytes(gzip.compress(rows("packed").encode(), mtime=0))
    (data / "set/more.csv").write_text("id,text\n" + "".join(f"{i},row {i}\n" for i in range(9)))
    for name in ("a_train_1.bin", "a_test_1.bin", "a_val_0.bin", "dev/b.bin"):
        write_shard(data / "shards" / name, 20240520, 1, "H")


def main(build, folder):
    with tempfile.TemporaryDirectory() as root:
        # A run stores its paths as they were given if the absolute ones exceed 2 KiB.
        work = Path(root, *["d" * 250] * 9)
        write_data(work / "data")
        for name, flags in RUNS.items():
            command = [build / "orthic", "train", "--out", name, *f"{COMMON} {flags}".split()]
            subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
        shutil.copytree(work, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
