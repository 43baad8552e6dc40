"""Records an interrupted run of each kind, and the finished run that resuming it gives.

Usage: runs.py BUILD FOLDER
"""

import ctypes
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

# An epoch is under four steps, so the runs stop inside one and resume into the next.
COMMON = (
    "data=ids.bin vocab_size=24 model_dim=8 n_layer=1 n_head=2 ffn_dim=12 sequence_length=8 "
    "batch_size=6 num_iterations=10 init_scheme=dion lr=0.03 embedding_lr_scale=1 head_lr_scale=1 "
    "mu=0.9 weight_decay=0.1 ortho_fraction=0.5 warmup_ratio=0.2 warmdown_ratio=0 log_every=1 "
    "val_loss_every=0 keep_checkpoints=1 threads=1"
)
LLAMA = "arch=llama "
GPT2 = "arch=gpt2 epsilon=1e-4 "  # the key bias's gradient is noise, which AdamW would scale up
MIXTURE = "n_expert=3 n_active_expert=2 ffn_dim=6 "
RUNS = {
    "adamw": "optimizer=adamw n_layer=2 max_grad_norm=0.5 device_batch_size=4",
    "adamw-bf16": LLAMA + "optimizer=adamw precision=bf16",
    "lion-llama-tied": LLAMA + "optimizer=lion tie_word_embeddings=true lr=0.01",
    "muon-adamw-llama-grouped-biases": LLAMA + "optimizer=muon scalar_opt=adamw n_head=4 "
    "n_kv_head=2 head_dim=4 attention_bias=true mlp_bias=true rope_theta=50 rope_factor=4 "
    "rope_original_length=16 scheduler=inv_sqrt_with_warmup scheduler.t_warmup=2 "
    "scheduler.t_scale=3 scheduler.t_cooldown=3",
    "muon-lion-layer-norm": "optimizer=muon scalar_opt=lion norm=layer cautious_wd=true "
    "use_polar_express=false data=wide-ids.bin val_data=wide-ids.bin",
    "normuon-lion-mixture": MIXTURE + "optimizer=normuon scalar_opt=lion",
    "normuon-adamw-mixed-precision": "optimizer=normuon scalar_opt=adamw mixed_precision=true",
    "dion-adamw-gpt2-tied": GPT2 + "optimizer=dion scalar_opt=adamw max_positions=12",
    "dion-lion-two-ranks": "optimizer=dion scalar_opt=lion ortho_fraction=0.25 "
    "replicate_mesh_grad_sync=true",
    "dion2-adamw-gpt2-untied": GPT2 + "optimizer=dion2 scalar_opt=adamw tie_word_embeddings=false "
    "scheduler=cosine_with_warmup scheduler.t_warmup=2 scheduler.alpha_f=0.3",
    "dion2-lion-cooldown": "optimizer=dion2 scalar_opt=lion warmdown_ratio=0.7",
    "nordion2-adamw-fine-tuned": "optimizer=nordion2 scalar_opt=adamw init=origin",
    "nordion2-lion-llama": LLAMA + "optimizer=nordion2 scalar_opt=lion",
}
STOP_STEP, INTERRUPTED = 5, 7
MPIRUN = (
    "mpirun -n 2 --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,tcp "
    "--mca btl_tcp_if_include 127.0.0.1/8 --mca oob_tcp_if_include 127.0.0.1/8"
)

OnEvent = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
ShouldStop = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)


class Event(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("message", ctypes.c_char_p), ("step", ctypes.c_int64))


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("on_event", OnEvent),
        ("should_stop", ShouldStop),
        ("user", ctypes.c_void_p),
    )


def train_until_stopped(build, name):
    """Through the library, since a signal cannot be aimed at a step."""
    library, settings = ctypes.CDLL(build / "liborthic-train.so"), ctypes.c_void_p()
    error, steps = ctypes.create_string_buffer(1024), [0]
    assert library.orthic_settings_create(ctypes.byref(settings), error) == 0
    for pair in f"{COMMON} {RUNS[name]} out=unfinished/{name}".encode().split():
        assert library.orthic_settings_set(settings, *pair.split(b"="), error) == 0, pair
    callbacks = Callbacks(
        ctypes.sizeof(Callbacks),
        OnEvent(lambda event, _: steps.append(Event.from_address(event).step)),
        ShouldStop(lambda _: max(steps) >= STOP_STEP),
    )
    status = library.orthic_train(settings, ctypes.byref(callbacks), error)
    assert status == INTERRUPTED, error.raw[4:].rstrip(b"\0")


def write_shard(path, magic, version, code):
    """Each id mostly follows from the one before, so a few steps learn something."""
    draws, ids = random.Random(magic), [0]
    while len(ids) < 200:
        ids.append((ids[-1] * 5 + 1 + int(draws.random() * 2.3)) % 24)
    header = struct.pack("<3i", magic, version, len(ids)).ljust(1024, b"\0")
    path.write_bytes(header + struct.pack(f"<{len(ids)}{code}", *ids))


def record(build, work):
    write_shard(work / "ids.bin", 20240520, 1, "H")
    write_shard(work / "wide-ids.bin", 20240801, 7, "I")
    for name in RUNS:
        launcher = MPIRUN.split() if name.endswith("two-ranks") else []
        script = [sys.executable, Path(__file__).resolve(), build, "--stop", name]
        if "init=origin" in RUNS[name]:  # it is gone by the time that the run resumes
            (work / "origin").symlink_to("finished/lion-llama-tied")
        subprocess.run([*launcher, *script], cwd=work, check=True)
        (work / "origin").unlink(missing_ok=True)
        shutil.copytree(work / "unfinished" / name, work / "finished" / name)
        resume = [build / "orthic", "train", "--out", f"finished/{name}"]
        subprocess.run(resume, cwd=work, check=True, stdout=subprocess.DEVNULL)


def main(build, folder):
    with tempfile.TemporaryDirectory() as root:
        # A run stores its paths as they were given if the absolute ones exceed 2 KiB.
        work = Path(root, *["d" * 250] * 9)
        work.mkdir(parents=True)
        record(build, work)
        shutil.copytree(work, folder)


if __name__ == "__main__":
    if sys.argv[2] == "--stop":
        train_until_stopped(Path(sys.argv[1]), sys.argv[3])
    else:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
