"""llama.cpp through its C API, so that Python adds no more than a call for each step."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

BATCH_TOKENS = 2048


class LlamaCpp:
    def __init__(self, path: Path, threads: int, streams: int, flash_attention: bool) -> None:
        self.owner = llama_cpp.Llama(str(path), n_ctx=256, verbose=False)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_seq_max = max(1024, 256 * streams), streams
        options.n_batch, options.n_threads, options.n_threads_batch = BATCH_TOKENS, threads, threads
        options.flash_attn_type = int(flash_attention)
        self.context = llama_cpp.llama_init_from_model(self.owner.model, options)
        self.batch = llama_cpp.llama_batch_init(BATCH_TOKENS, 0, 1)

    def clear(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)

    def decode(self, sequences: Sequence[Sequence[int]], position: int, all_logits: bool) -> Any:
        """Extends the cache's sequences. Returns the logits after each, or after each token."""
        batch, row = self.batch, 0
        for sequence, tokens in enumerate(sequences):
            for i, token in enumerate(tokens):
                batch.token[row], batch.pos[row] = token, position + i
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                batch.logits[row] = all_logits or i + 1 == len(tokens)
                row += 1
        batch.n_tokens = row
        if status := llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {status}")
        logits = ctypes.cast(
            llama_cpp.llama_get_logits(self.context), ctypes.POINTER(ctypes.c_float)
        )
        shape = row if all_logits else len(sequences), self.owner.n_vocab()
        return np.ctypeslib.as_array(logits, shape)

    def generate(self, prompts: Sequence[Sequence[int]], count: int) -> list[list[int]]:
        """The likeliest tokens after prompts of one length."""
        self.clear()
        steps = [self.decode(prompts, 0, False).argmax(1)]
        for position in range(len(prompts[0]), len(prompts[0]) + count - 1):
            steps.append(self.decode(steps[-1][:, None].tolist(), position, False).argmax(1))
        return list(np.stack(steps, 1).tolist())

    def logits(self, tokens: Sequence[int]) -> Any:
        self.clear()
        return self.decode([tokens], 0, True).copy()
