"""Real processes, joined by gloo on loopback, that run test functions."""

import contextlib
import multiprocessing
import os
import sys
import traceback
from datetime import timedelta
from functools import cache

import pytest
import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh

SECONDS = 400
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@cache
def mesh_of(**sizes):
    return init_device_mesh("cpu", tuple(sizes.values()), mesh_dim_names=tuple(sizes))


def process_context():
    """Its processes start with the slow imports done."""
    context = multiprocessing.get_context("forkserver")
    modules = ("_dynamo", "distributed.fsdp", "distributed.checkpoint.state_dict")
    context.set_forkserver_preload([f"torch.{module}" for module in modules])
    return context


def serve(rank, size, file, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = LOOPBACK
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"file://{file}", timedelta(seconds=SECONDS), world_size=size, rank=rank
    )
    while True:
        function, arguments = pipe.recv()
        torch.manual_seed(0)
        try:
            with pytest.MonkeyPatch.context() as patch:
                pipe.send((function(patch, *arguments), None))
        except BaseException:
            pipe.send((None, f"rank {rank}: {traceback.format_exc()}"))


class Ranks:
    """They stay for many tests, and start anew after a failure."""

    def __init__(self, size, folders):
        self.size, self.folders, self.processes = size, folders, []

    def start(self):
        context = process_context()
        file = self.folders.mktemp("ranks") / "store"
        self.pipes, far_ends = zip(*(context.Pipe() for _ in range(self.size)), strict=True)
        for rank, pipe in enumerate(far_ends):
            arguments = rank, self.size, file, pipe
            self.processes.append(context.Process(target=serve, args=arguments, daemon=True))
            self.processes[-1].start()

    def stop(self):
        while self.processes:
            self.processes[-1].kill()
            self.processes.pop().join()

    def run(self, function, *arguments):
        """Calls function(monkeypatch, *arguments) on each rank, and returns the results."""
        if not self.processes:
            self.start()
        for pipe in self.pipes:
            pipe.send((function, arguments))
        results = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            while waiting := [pipe for pipe in self.pipes if pipe not in results]:
                ready = multiprocessing.connection.wait(waiting, SECONDS)
                assert ready, "the ranks hang"
                results[ready[0]], failure = ready[0].recv()
                if failure:
                    pytest.fail(failure, pytrace=False)
            on_failure.pop_all()
        return [results[pipe] for pipe in self.pipes]
