"""TRL's side of whole_job.py: trains for a given time, and saves adapters along the way."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer

WARMUP, WARMDOWN = 0.05, 0.7  # of the time, as Orthic's defaults are of the steps
UNTIMED_STEPS = 4  # they compile the blocks


class Clock(TrainerCallback):
    """Counts the steps' time, and saves an adapter after each share of it."""

    def __init__(self, out: Path, limit: float, points: int) -> None:
        self.out, self.limit, self.points = out, limit, points
        self.seconds = self.start = 0.0
        self.saved: list[dict[str, object]] = []

    def multiplier(self, _step: int) -> float:
        done = self.seconds / self.limit
        return max(0, min(done / WARMUP, 1, (1 - done) / WARMDOWN))

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.start = time.perf_counter()

    def on_step_end(self, _: Any, state: Any, control: Any, model: Any, **__: Any) -> None:
        if state.global_step > UNTIMED_STEPS:
            self.seconds += time.perf_counter() - self.start
        if self.seconds >= self.limit * (len(self.saved) + 1) / self.points:
            folder = self.out / f"step-{state.global_step}"
            model.save_pretrained(folder)
            self.saved.append(
                {"folder": str(folder), "step": state.global_step, "seconds": self.seconds}
            )
        control.should_training_stop = len(self.saved) == self.points


def train(folder: str, data: str, out: Path, batch: int, lr: float, clock: Clock) -> None:
    model = get_peft_model(
        AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32),
        LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    for block in model.get_decoder().layers:
        block.compile(dynamic=True)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr, weight_decay=0, fused=True)
    options = SFTConfig(
        str(out),
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        per_device_train_batch_size=batch,
        train_sampling_strategy="group_by_length",
        num_train_epochs=100,
        save_strategy="no",
        logging_steps=20,
        disable_tqdm=True,
        report_to=[],
    )
    SFTTrainer(
        model,
        options,
        train_dataset=Dataset.from_json(data, cache_dir=str(out / "cache")),
        processing_class=AutoTokenizer.from_pretrained(folder),
        optimizers=(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, clock.multiplier)),
        callbacks=[clock],
    ).train()
    (out / "points.json").write_text(json.dumps(clock.saved))


if __name__ == "__main__":
    model_folder, rows, out_folder, batch_size, rate, seconds, count = sys.argv[1:]
    timer = Clock(Path(out_folder), float(seconds), int(count))
    train(model_folder, rows, Path(out_folder), int(batch_size), float(rate), timer)
