"""The lines of the transcript. None prints a time, a size of memory or an absolute path."""

from pathlib import Path

BASE = (
    "data: runs/ids.bin, vocab_size: 24, model_dim: 8, n_layer: 1, n_head: 2, ffn_dim: 12, "
    "sequence_length: 8, batch_size: 6, num_iterations: 6, optimizer: muon, scalar_opt: adamw, "
    "lr: 0.05, threads: 1"
)
LOSSES = "grep -Eo '^.*step: +[0-9]+ +loss: +[0-9.]+'"
TEXT = "--data notes.jsonl --vocab_size 0"
LLAMA = "--arch llama"
SCALED = f"{LLAMA} --rope_theta 10 --rope_original_length 32"
MIXTURE = "--n_expert 3 --n_active_expert 2"
INV_SQRT = "--scheduler inv_sqrt_with_warmup --scheduler.t_warmup 2 --scheduler.t_scale 2 "
INV_SQRT += "--scheduler.t_cooldown 2"

# After the flags on the left, each one on the right must change what is printed.
TRAINING = {
    "": "data_dir=runs/wide-ids.bin val_data=runs/ids.bin vocab_size=30 arch=llama "
    "model_dim=12 n_layer=2 n_head=1 sequence_length=6 ffn_dim=0 norm=layer "
    "init_scheme=zero_output init_scheme=gpt2 num_iterations=5 batch_size=5 seed=1 "
    "optimizer=adamw optimizer=normuon optimizer=dion optimizer=dion2 optimizer=nordion2 "
    "optimizer=lion optimizer=dion3 optimizer=dion_reference optimizer=dion_simple scalar_opt=lion "
    "lr=0.02 embedding_lr_scale=3 head_lr_scale=0.3 mu=0.5 beta1=0.5 beta2=0.1 epsilon=0.01 "
    "weight_decay=1 max_grad_norm=1e-7 adjust_lr=rms_norm adjust_lr=none nesterov=false "
    "use_polar_express=true use_gram_newton_schulz=true warmup_ratio=0.5 warmdown_ratio=0.9 "
    "log_every=2 val_loss_every=2 val_tokens=8 debug=true init=runs/finished/dion2-lion-cooldown",
    "--val_loss_every 3": "val_sample_tokens=8",
    "--weight_decay 1": "cautious_wd=true",
    "--optimizer normuon": "muon_beta2=0.1 optimizer=muon_reference",
    "--optimizer dion": "ortho_fraction=0.5 rank_multiple_of=4",
    "--epsilon 1e-4": "arch=gpt2",
    "--epsilon 1e-4 --arch gpt2": "tie_word_embeddings=false",
    MIXTURE: "n_expert=4 n_active_expert=1 balance_loss_weight=1",
    LLAMA: "tie_word_embeddings=true norm_eps=0.5 n_kv_head=1 head_dim=6 attention_bias=true "
    "mlp_bias=true rope_theta=2",
    SCALED: "rope_factor=8",
    f"{SCALED} --rope_factor 8": "rope_low_freq_factor=3 rope_high_freq_factor=2 "
    "rope_original_length=4",
    TEXT: "tokenizer=shards/tokenizer.json",
    "--data fields.jsonl --vocab_size 0": "text_field=other",
    "--data crlf.txt --vocab_size 0": "raw_bytes=true",
}
SCHEDULES = {
    INV_SQRT: "scheduler.t_warmup=12sp scheduler.t_scale=3072tok scheduler.t_cooldown=3ba "
    "scheduler.t_max=0.9dur scheduler.alpha_f_decay=0.5",
    f"{INV_SQRT} --scheduler.alpha_f_decay 0.5": "scheduler.alpha_f_cooldown=0.2",
    "--scheduler.name constant_with_warmup --scheduler.t_warmup 2": "scheduler.alpha=0.5",
    "--scheduler linear_decay_with_warmup --scheduler.t_warmup 2": "scheduler.alpha_i=0.5 "
    "scheduler.alpha_f=0.2 scheduler=cosine_with_warmup",
    "--scheduler wsd --scheduler.warmup_steps 2": "scheduler.total_steps=5 "
    "scheduler.min_lr_factor=0.2 scheduler.decay_ratio=0.3 scheduler.decay_type=sqrt "
    "scheduler.decay_type=cosine",
}
EVALUATIONS = {
    "--data fields.jsonl": "data_dir=crlf.txt text_field=other sequence_length=4 val_tokens=16",
    "--data crlf.txt": "raw_bytes=true",
}
SIZES = {"--arch gpt2": "max_positions=99"}
SAMPLES = {"--tokens 12": "tokens=5 max_new_tokens=6 prompt=7 temperature=3 top_k=2 seed=1"}

FORMS = (
    (TRAINING, f"rm -rf run && orthic train --config base.yaml --out run {{}} | {LOSSES}"),
    (SIZES, "orthic train --dry_run {} | grep ^parameters"),
    (SCHEDULES, "orthic schedule --num_iterations 6 {} | xargs"),
    (EVALUATIONS, "orthic eval bytes {}"),
    (SAMPLES, "orthic sample runs/finished/adamw --prompt 1 {}"),
)
CONFIGURATIONS = (
    "dion2_160m dion_160m finetune llama3_8b llama3_debug muon_160m normuon_160m small tiny "
    "tiny_moe"
)
FILES = (
    f"echo '{{{BASE}}}' >base.yaml",
    'seq 60 | sed \'s/.*/{"text": "line &", "other": "& & &"}/\' >fields.jsonl',
    "seq 200 | awk '{printf \"%s\\r\\n\", $0}' >crlf.txt",
)
OTHERS = (
    # Every key that may change when a run resumes.
    "cp -r runs/unfinished/adamw changed && orthic train --checkpoint_dir changed "
    "--data runs/ids.bin --num_iterations 9 --device_batch_size 2 --recompute --threads 2 "
    "--log_every 2 --val_loss_every 4 --val_tokens 16 --val_sample_tokens 8 "
    "--checkpoint_minutes 1 --checkpoint_freq 1 --keep_checkpoints 3 --time_optimizer "
    f"--dp_size 1 --fs_size 1 --tp_size 1 | {LOSSES} && ls changed/checkpoints",
    "orthic train --from runs/unfinished/normuon-lion-mixture/checkpoints/step-00000005 "
    f"--out branch --data runs/wide-ids.bin --lr 0.01 --num-iterations=7 | {LOSSES}",
    "orthic schedule --out runs/finished/dion2-lion-cooldown --data runs/ids.bin --plot rate.svg "
    "| xargs && grep -c '</svg>' rate.svg",
    "orthic tokenize --tokenizer llama --data fields.jsonl --val_data fields.jsonl --out made "
    "--text_field other --name own --shard_tokens 400 --threads 2 && cksum made/*.bin",
    "orthic tokenize --tokenizer llama --data notes.jsonl --out again "
    "&& cmp again/data_train_000001.bin shards/data_train_000001.bin",
    "orthic sample llama --prompt The --tokens 8 --temperature 0 --ignore_eos | cksum",
    "orthic report runs/finished/adamw --log_file bytes/metrics.jsonl --plot report.svg --json "
    "| grep -Eo '\"(format|log|last_step|last_loss|median_tps)\": [^,]*' "
    "&& grep -c '</svg>' report.svg",
    "orthic bench train --config base.yaml --precision fp32,bf16 --steps 3 --batch_size 2 --json "
    "| grep -Eo '\"(format|precision|last_step)\": [^,]*'",
    "orthic bench matmul --m 5 --n 6 --k 7 | grep -Eo ' 5 +6 +7 '",
    "orthic bench newton-schulz --single --m 5 --n 6 --dtype float32 | grep -Eo ' 5 +6 '",
    "orthic bench layer-norm --rows 5 --width 6 --rms --dtype float16 "
    "| grep -Eo 'RMSNorm of float16| 5 +6 '",
    "orthic bench segment-mm --segments 5 --rows 6 --width 7 --dtype bfloat16 | grep -o bfloat16",
    "ORTHIC_ISA=scalar OMP_NUM_THREADS=3 orthic info | grep -E '^(instruction set|threads):'",
    "orthic --version | grep -o '^orthic '",
    "orthic train --lr=-1; echo $?; orthic eval bytes --data absent.txt; echo $?",
)


def changes():
    """Pairs of lines, of which the second has one more flag."""
    for table, form in FORMS:
        for before, flags in table.items():
            for flag in flags.split():
                yield form.format(before), form.format(f"{before} --{flag}".strip())


def lines_of_configuration(name):
    """The sizes and counts that keys.py replaces. The last rate shows the tokens of a step."""
    yield f"orthic train --config {name} --dry_run | grep ^parameters"
    for warmup in ("1e8sp", "1e11tok"):
        yield (
            f"orthic schedule --config {name} --scheduler constant_with_warmup "
            f"--scheduler.t_warmup {warmup} | tail -n 1"
        )


def lines_of_stored_run(name):
    for run in (f"runs/unfinished/{name}", f"runs/finished/{name}"):
        yield f"orthic eval {run} --data runs/ids.bin"
        yield f"orthic sample {run} --prompt '3 16' --tokens 16 --temperature 0"
    yield f"orthic sample runs/finished/{name} --prompt 3 --tokens 16 --seed 5"
    if "bf16" not in name and "mixed-precision" not in name:  # their rounding is coarser
        yield (
            f"cp -r runs/finished/{name} longer-{name} && (cd runs && orthic train "
            f"--out ../longer-{name} --num_iterations 12 --log_every 12) | {LOSSES}"
        )


def all_lines(data):
    yield from FILES
    for run in sorted(Path(data, "runs/finished").iterdir()):
        yield from lines_of_stored_run(run.name)
    for name in CONFIGURATIONS.split():
        yield from lines_of_configuration(name)
    yield from dict.fromkeys(line for pair in changes() for line in pair)
    yield from OTHERS
