"""Records a LoRA run on conversations, beside its base. Usage: adapter_run.py BUILD FOLDER"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = "--model_dim 8 --n_layer 1 --n_head 2 --ffn_dim 16 --sequence_length 64"
RUNS = [
    f"--out base --arch llama {SIZES} --num_iterations 20 --keep_checkpoints 0",
    "--out run --init base --lora_rank 2 --base_weights int8 --batch_size 4 --lr 0.05 "
    "--num_iterations 4 --warmdown_ratio 0",
]


def main(build, folder):
    with tempfile.TemporaryDirectory() as root:
        os.chdir(root)
        for _ in range(17):  # paths are stored as given if the absolute ones exceed PATH_MAX
            Path("d" * 250).mkdir()
            os.chdir("d" * 250)
        rows = [{"prompt": f"Twice {i}?", "completion": str(2 * i)} for i in range(12)]
        Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for flags in RUNS:
            command = [build / "orthic", "train", "--data", "rows.jsonl", *flags.split()]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["cp", "-r", ".", folder], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
