"""The lines of `orthic train`, and wandb. Rates are those of one process, as in torchtitan."""

import statistics
import sys
from dataclasses import asdict
from importlib import import_module, util

from . import resources
from .parallel import Processes, world_size
from .settings import Settings


def print_message(text: str) -> None:
    """A message may quote a file or its name, whose control characters could steer the terminal."""
    shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    print(shown, file=sys.stderr, flush=True)


class Log:
    def __init__(self, s: Settings, processes: Processes) -> None:
        self.processes, self.flops_per_token = processes, resources.flops_per_token(s)
        self.peak_flops, self.wandb = resources.matmul_rate(processes), None
        self.is_benchmark, self.rates = s.random_tokens, list[int]()
        if s.wandb_project_name and not s.no_wandb and processes.is_first:
            if util.find_spec("wandb"):
                self.wandb = import_module("wandb").init(
                    project=s.wandb_project_name, name=s.wandb_job_name or None, config=asdict(s)
                )
            else:
                self.notice("wandb_project_name is set, but wandb is not installed")

    def notice(self, text: str) -> None:
        if self.processes.is_first:
            print_message(text)

    def usage(self, rate: float) -> str:
        peak = resources.peak_bytes(self.processes)
        share = peak / resources.total_bytes(self.processes)
        return f"memory: {peak / 2**30:5.2f}GiB({share:.2%})  tps: {rate:,.0f}"

    def write(self, step: int, line: str, values: dict[str, float]) -> None:
        if self.processes.is_first:
            print(line, flush=True)
        if self.wandb:
            self.wandb.log(values, step=step)

    def step(self, step: int, loss: float, grad_norm: float, tokens_per_second: float) -> None:
        rate = tokens_per_second / world_size()
        flops = rate * self.flops_per_token
        self.rates.append(round(rate))
        self.write(
            step,
            f"step: {step:2}  loss: {loss:8.5f}  grad_norm: {grad_norm:7.4f}  {self.usage(rate)}  "
            f"tflops: {flops / 1e12:,.2f}  mfu: {flops / self.peak_flops:.2%}",
            {"train/loss": loss, "train/grad_norm": grad_norm, "train/tps": rate},
        )

    def validation(self, step: int, loss: float, tokens_per_second: float) -> None:
        usage = self.usage(tokens_per_second / world_size())
        self.write(step, f"validate step: {step:2}  loss: {loss:7.4f}  {usage}", {"val/loss": loss})

    def close(self) -> None:
        if self.is_benchmark and self.processes.is_first and len(self.rates) > 1:
            median, peak = statistics.median(self.rates[1:]), resources.peak_bytes(self.processes)
            print(f"Median Tokens/Second (excluding step 1): {median:.1f}")
            print(f"Max Memory Usage: {round(peak / 2**30, 2)} GiB")
        if self.wandb:
            self.wandb.finish()
