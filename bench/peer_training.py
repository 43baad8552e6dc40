"""PyTorch's training step, in a process of its own so that its memory can be read."""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import TracebackType

from method import PEER_ENVIRONMENT, SHAPES


class Peer:
    """Waits, warmed up, for its turns."""

    def __init__(
        self,
        *arguments: str,
        script: str = __file__,
        ranks: int = 1,
        first_turn: int = 0,
        keeps_memory: bool = True,
    ) -> None:
        """Several ranks have one thread each. `first_turn` replaces the steps of the warm-up."""
        self.mode, self.peak_mib = arguments[-1], 0.0
        self.folder = tempfile.TemporaryDirectory()
        shared = {
            "WORLD_SIZE": str(ranks),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "STORE": f"{self.folder.name}/store",
        }
        self.processes = [
            subprocess.Popen(
                [sys.executable, script, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
                env={
                    **os.environ,
                    **(PEER_ENVIRONMENT if keeps_memory else {}),
                    **(shared | {"RANK": str(rank)} if ranks > 1 else {}),
                },
            )
            for rank in range(ranks)
        ]
        self.tokens_per_second(first_turn or (1 if arguments[0] == "L" else 2))

    def tokens_per_second(self, steps: int) -> float:
        total = 0.0
        for process in self.processes:
            print(steps, file=process.stdin, flush=True)
        for process in self.processes:
            answer = process.stdout.readline() if process.stdout else ""
            if not answer:
                sys.exit(f"the {self.mode} run failed")
            rate, self.peak_mib = map(float, answer.split())
            total += rate
        time.sleep(0.1)  # lets its threads stop spinning
        return total

    def __enter__(self) -> "Peer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        for process in self.processes:
            process.communicate()
        self.folder.cleanup()


def peak_mib() -> float:
    status = Path("/proc/self/status")
    return (
        int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
        if status.exists()
        else math.nan
    )


def serve(size: str, optimizer: str, mode: str) -> None:
    import torch  # only the peer's own process needs it
    from peer_model import random_model
    from peer_optimizers import Muon, Recipe

    shape, compiled, lr = SHAPES[size], mode == "compiled", 0.002
    dtype = torch.bfloat16 if mode == "bfloat16" else torch.float32
    model = random_model(shape)
    weights = dict(model.named_parameters())
    for block in model.transformer.h if shape.n_expert else ():
        # The experts' sizes change with every batch, and each would be compiled anew.
        block.mlp.forward = torch.compiler.disable(block.mlp.forward)
    if "RANK" in os.environ:
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        torch.distributed.init_process_group(
            "gloo", f"file://{os.environ['STORE']}", rank=rank, world_size=ranks
        )
        model = torch.nn.parallel.DistributedDataParallel(
            model, forward_sync_buffers=False, gradient_as_bucket_view=True
        )
    loss_of = torch.compile(model) if compiled else model
    for_muon = {name for name in weights if ".h." in name and optimizer == "muon"}
    muon = Muon(
        [w for name, w in weights.items() if name in for_muon],
        Recipe(lr, nesterov=True, compiled=compiled, dtype=dtype),
    )
    rest = [w for name, w in weights.items() if name not in for_muon]
    adamw = torch.optim.AdamW(rest, lr, betas=(0.9, 0.95), weight_decay=0, fused=True)
    for line in sys.stdin:
        steps, start = int(line), time.perf_counter()
        for _ in range(steps):
            tokens = torch.randint(shape.vocab_size, (shape.batch_size, shape.sequence_length + 1))
            with torch.autocast("cpu", enabled=mode == "bfloat16"):
                loss = loss_of(tokens[:, :-1], tokens[:, 1:].contiguous())
            torch.autograd.backward(loss)
            muon.step()
            adamw.step()
            model.zero_grad()
        rate = steps * shape.tokens / (time.perf_counter() - start)
        if not loss.item() < math.log(shape.vocab_size) + 2:
            sys.exit(f"PyTorch's loss is {loss.item()}")
        print(rate, peak_mib(), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
