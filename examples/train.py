"""Trains a GPT in PyTorch with Orthic's optimizers, on CPUs or GPUs, alone or under torchrun."""

import sys
import time
from pathlib import Path

import torch
from gpt import resources
from gpt.checkpoints import Checkpoints, stored_vocab_size
from gpt.final_model import write_final_model
from gpt.log import Log, print_message
from gpt.model import GPT
from gpt.optimizer import build_optimizer, rate_multiplier
from gpt.parallel import Processes, world_size
from gpt.settings import Settings, UsageError, read_settings
from gpt.shards import RandomWindows, Windows, open_shards
from gpt.tokenizer import tokenizer_files, tokenizer_size
from orthic.float8 import Float8LinearConfig, convert_to_float8_training

MOST_BAD_STEPS = 10


def build_model(s: Settings) -> GPT:
    torch.manual_seed(s.seed)  # every rank draws the same weights
    model = GPT(s)
    if s.init_scheme == "zero_output":
        model.zero_outputs()
    if s.precision.startswith(("float8", "mxfp8")):
        left_out = ("router",) if s.float8_head else ("router", "lm_head")
        convert_to_float8_training(
            model,
            module_filter_fn=lambda _, name: not name.endswith(left_out),
            config=Float8LinearConfig.from_recipe_name(s.precision.removeprefix("float8_")),
        )
    return model


def open_windows(s: Settings) -> tuple[Windows, Windows]:
    """The training windows and the held-out windows."""
    if s.random_tokens:
        windows = RandomWindows(s.sequence_length, s.vocab_size)
        return windows, windows
    vocab_size = s.vocab_size or stored_vocab_size(s) or tokenizer_size(Path(s.data_dir))
    return open_shards(Path(s.data_dir), s.sequence_length, vocab_size)


class Run:
    def __init__(self, s: Settings) -> None:
        self.training, self.held_out = open_windows(s)
        s.vocab_size = self.training.vocab_size
        self.settings, self.processes = s, Processes(s)
        self.log = Log(s, self.processes)
        self.most_rows = resources.fitting_batch_size(s, self.processes)
        if self.most_rows < s.device_batch_size:
            self.log.notice(f"Lowered device_batch_size to {self.most_rows}, to fit the memory.")
        model = build_model(s)
        self.model = self.processes.share(model)
        self.optimizer = build_optimizer(model, s, self.processes)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.checkpoints = Checkpoints(s, self.model, self.optimizer, self.training.fingerprint())
        self.optimizer_seconds = 0.0
        self.bad_steps = torch.zeros((), device=self.processes.device)  # consecutive, up to now

    def loss_on(self, windows: Windows, numbers: range) -> torch.Tensor:
        """This rank's share; the mean over ranks is the loss. It accumulates any gradients."""
        p = self.processes
        own, rows_each = numbers[p.reader :: p.readers], -(-len(numbers) // p.readers)
        total = torch.zeros((), device=p.device)
        for first in range(0, rows_each, self.most_rows):
            rows = min(self.most_rows, rows_each - first)
            inputs, targets = windows.batch(own[first : first + rows], rows)
            with p.micro_batch(self.model, is_last=first + rows == rows_each):
                with torch.autocast(p.device.type, torch.bfloat16, enabled=p.uses_bfloat16):
                    loss = self.model(inputs.to(p.device), targets.to(p.device))
                loss = loss * (rows * p.readers / len(numbers))
                if torch.is_grad_enabled():
                    loss.backward()
            total += loss.detach()
        return total

    @torch.no_grad()
    def validate(self, step: int) -> None:
        s, start = self.settings, time.perf_counter()
        tokens = s.val_tokens if step == s.num_iterations else s.val_sample_tokens or s.val_tokens
        count = min(len(self.held_out), max(1, min(tokens, s.val_tokens) // s.sequence_length))
        loss = self.processes.mean(self.loss_on(self.held_out, range(count)))
        self.processes.reshard(self.model)
        self.log.validation(step, loss, count * s.sequence_length / (time.perf_counter() - start))

    def gradient_norm(self) -> torch.Tensor:
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in self.model.parameters()])
        return norm.full_tensor() if self.processes.is_sharded else norm

    def update(self, done: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss and the gradient's norm. The batch follows from the step alone."""
        s = self.settings
        self.optimizer.zero_grad()
        loss = self.loss_on(self.training, range(done * s.batch_size, (done + 1) * s.batch_size))
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_multiplier(s, done)
        start = self.clock()
        self.optimizer.step()
        self.optimizer_seconds += self.clock() - start
        norm = self.gradient_norm()
        self.bad_steps = torch.where(norm.isfinite(), 0, self.bad_steps + 1)
        return loss, norm

    def is_healthy(self, step: int) -> bool:
        """Whether the last gradient was finite on all ranks. Ends a run that has diverged."""
        count = self.processes.maximum(self.bad_steps)
        if count >= MOST_BAD_STEPS or (count and step == self.settings.num_iterations):
            self.log.notice(f"The last {count:.0f} gradients were not finite; try a lower lr.")
            sys.exit(1)
        return count == 0

    def clock(self) -> float:
        if self.settings.time_optimizer:
            self.processes.wait_for_device()
        return time.perf_counter()

    def write_model(self) -> None:
        s, folder = self.settings, Path(self.settings.data_dir)
        tokenizer = [] if s.random_tokens else tokenizer_files(folder)
        if tokenizer and s.vocab_size < tokenizer_size(folder):
            self.log.notice(
                "vocab_size is below the tokenizer's, so the model's tokens are only ids."
            )
            tokenizer = []
        for name in write_final_model(s, self.model, tokenizer):
            self.log.notice(f"A different file was in the way, and is now {name}.")
        self.log.notice(f"The model is in {s.checkpoint_dir}, for orthic sample.")

    def train(self) -> None:
        s = self.settings
        if not s.checkpoint_dir and not s.random_tokens:
            self.log.notice("Nothing will be saved, since checkpoint_dir is not set.")
        first = logged = self.checkpoints.resume() if s.checkpoint_dir else 0
        if first > 0:
            self.log.notice(f"Resuming after step {first} of {s.num_iterations}.")
        elif s.val_loss_every:
            self.validate(0)
        seconds = seconds_logged = 0.0
        for step in range(first + 1, s.num_iterations + 1):
            start, is_last = self.clock(), step == s.num_iterations
            loss, norm = self.update(step - 1)
            is_logged = step == first + 1 or step % s.log_every == 0 or is_last
            mean_loss = self.processes.mean(loss) if is_logged else None  # waits for the device
            seconds += self.clock() - start
            if mean_loss is not None:
                tokens = (step - logged) * s.batch_size * s.sequence_length
                rate = tokens / (seconds - seconds_logged)
                self.log.step(step, mean_loss, float(norm), rate)
                logged, seconds_logged = step, seconds
            is_due = is_last or (s.checkpoint_freq and step % s.checkpoint_freq == 0)
            if (is_logged or is_due) and self.is_healthy(step) and is_due and s.checkpoint_dir:
                self.checkpoints.save(step)
            if is_last or (s.val_loss_every and step % s.val_loss_every == 0):
                self.validate(step)
        if s.checkpoint_dir:
            self.write_model()
        if s.time_optimizer and seconds:
            self.log.notice(
                f"Gradients took {seconds - self.optimizer_seconds:.2f} s, "
                f"and the optimizer {self.optimizer_seconds:.2f} s."
            )
        self.log.close()


def main() -> None:
    try:
        Run(read_settings(__doc__, world_size())).train()
    except UsageError as error:
        print_message(f"train.py: {error}")
        sys.exit(2)
    finally:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
