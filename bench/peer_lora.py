"""TRL's side of lora.py and families.py: trains one pass over the rows for each line of its input.

A line is the size of a micro-batch, and the answer is rows per second and the peak memory.
"""

import contextlib
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peer_training import peak_mib
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer


class Clock(TrainerCallback):
    start = seconds = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.start = self.start or time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self.start


def serve(folder: str, data: str, batch: int, rank: int, precision: str, mode: str) -> None:
    """`precision` is float32, autocast, or bfloat16 (autocast, with the base in bfloat16).

    `mode` is eager, compiled or lean (gradient checkpointing). A `rank` of 0 trains every weight.
    """
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    rows = Dataset.from_json(data, cache_dir=str(Path(data).with_suffix(".cache")))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    if rank > 0:
        lora = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        model = get_peft_model(model, lora)
    for block in model.get_decoder().layers if mode == "compiled" else ():
        block.compile(dynamic=True)
    for line in sys.stdin:
        clock = Clock()
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(sys.stderr):
            options = SFTConfig(
                out,
                use_cpu=True,
                bf16=precision != "float32",
                activation_checkpointing=mode == "lean",
                per_device_train_batch_size=int(line),
                gradient_accumulation_steps=batch // int(line),
                train_sampling_strategy="sequential",  # the rows come grouped by length
                num_train_epochs=1,
                learning_rate=2e-4,
                optim="adamw_torch_fused",
                save_strategy="no",
                logging_strategy="no",
                disable_tqdm=True,
                report_to=[],
            )
            trainer = SFTTrainer(
                model, options, train_dataset=rows, processing_class=tokenizer, callbacks=[clock]
            )
            if not (loss := trainer.train().training_loss) < math.log(model.config.vocab_size) + 1:
                sys.exit(f"TRL's loss is {loss}")
        print(len(rows) / clock.seconds, peak_mib(), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5], sys.argv[6])
