"""The benchmarks that `make bench` runs, and a digest of the code that each one measures."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The folders that liborthic, the command, and the pip package are built from.
CORE = tuple(
    f"src/{name}"
    for name in ("base", "threads", "simd", "kernels", "matmul", "linalg", "ops", "optim", "api")
)
COMMAND = "src", "configs"
PACKAGE = *CORE, "python"
SOURCE_SUFFIXES = ".c", ".h", ".inc", ".py", ".yaml"


def scripts_used(script: Path, found: set[Path]) -> set[Path]:
    """The script, and those beside it that it imports or names."""
    if script.exists() and script not in found:
        found.add(script)
        for names in re.findall(r'^ *(?:from|import) (\w+)|"(\w+)\.py"', script.read_text(), re.M):
            scripts_used(script.with_name(f"{''.join(names)}.py"), found)
    return found


@dataclass(frozen=True)
class Benchmark:
    name: str
    command: str  # a script of this folder and its arguments; $NAME is an input of inputs.py
    folders: tuple[str, ...] = COMMAND

    def digest(self) -> str:
        """Changes when the command, the scripts that it uses or the measured code do."""
        script = next(word for word in self.command.split() if word.endswith(".py"))
        paths = [path for name in self.folders for path in sorted((ROOT / name).rglob("*"))]
        digest = hashlib.sha256(self.command.encode())
        for path in (*sorted(scripts_used(ROOT / "bench" / script, set())), *paths):
            if path.suffix in SOURCE_SUFFIXES:
                digest.update(path.read_bytes())
        return digest.hexdigest()[:12]


SUITE = (
    Benchmark("training", "training.py --shapes SM --precision fp32,auto"),
    Benchmark("threads", "threads.py"),
    Benchmark("race", "race.py $TEXT"),
    Benchmark("convergence", "convergence.py $TEXT"),
    Benchmark("task", "task.py $LLAMA $BANKING77"),
    Benchmark("lora", "lora.py $LLAMA $GSM8K $BANKING77"),
    Benchmark("generation", "generation.py $LLAMA $TEXT $GSM8K", (*COMMAND, "python")),
    Benchmark("tokenizing", "tokenizing.py $LARGE_TEXT $LLAMA"),
    Benchmark("tokenizer_training", "tokenizer_training.py $LARGE_TEXT"),
    Benchmark("data_formats", "data_formats.py $LARGE_TEXT $LLAMA"),
    Benchmark("precisions", "precisions.py"),
    Benchmark("precision_losses", "precisions.py --text $TEXT"),
    Benchmark("growth", "growth.py $TEXT $LLAMA"),
    Benchmark("scaling", "scaling.py", (*CORE, "src/model", "tests/scaling")),
    Benchmark("optimizers", "optimizers.py", CORE),
    Benchmark("package", "package.py", PACKAGE),
    Benchmark("newton_schulz", "newton_schulz.py", PACKAGE),
    Benchmark("matmul", "matmul.py", CORE),
    Benchmark("layer_norm", "layer_norm.py shapes --onednn $PEERS", PACKAGE),
    Benchmark("segment_mm", "segment_mm.py --mkl $PEERS", PACKAGE),
    Benchmark("float8_linear", "float8_linear.py", PACKAGE),
)

# Too long for the suite's hour, so each runs only when it is named.
STUDIES = (
    Benchmark("large_shapes", "training.py --shapes EL --precision fp32,auto"),
    Benchmark("step_profile", "step_profile.py"),
    Benchmark("ranks", "ranks.py"),
    Benchmark("ablation", "ablation.py $TEXT $LARGE_TEXT"),
    Benchmark("fine_tuning", "fine_tuning.py $TEXT $GPT2 $LLAMA"),
    Benchmark("real_models", "real_models.py $TEXT $GPT2 $LLAMA --steps 5"),
    Benchmark("families", "families.py $LLAMA $GSM8K"),
    Benchmark("lora_quality", "lora_quality.py $LLAMA $GSM8K $BANKING77"),
    Benchmark("lora_memory", "lora_memory.py $LLAMA"),
    Benchmark("whole_job", "whole_job.py $LLAMA $BANKING77"),
    Benchmark("norm_offsets", "layer_norm.py offsets --onednn $PEERS", PACKAGE),
    Benchmark("norm_halves", "layer_norm.py halves --onednn $PEERS", PACKAGE),
    Benchmark("uma", "$FAIRCHEM uma.py", PACKAGE),
)
BENCHMARKS = {benchmark.name: benchmark for benchmark in (*SUITE, *STUDIES)}
