"""A whole UMA model of fairchem-core with random weights: as it is, and after swap_mole."""

import argparse
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from importlib.metadata import version
from typing import Any

import orthic
import torch
from ase import build
from fairchem.core.datasets.atomic_data import AtomicData, atomicdata_list_to_batch
from fairchem.core.models.uma.escn_md import MLP_EFS_Head
from fairchem.core.models.uma.escn_moe import eSCNMDMoeBackbone
from method import compare_times, enter_peer_environment, print_heading, print_row

MOLECULES = (
    *("H2O", "CH3CH2OH", "C6H6", "NH3", "CH3COOH", "C4H4S", "CH3CONH2", "SiH4", "C5H5N", "CF4"),
    *("isobutane", "CH3NO2", "C2H6SO", "HCOOCH3", "PF3", "C3H7Cl"),
)
Results = dict[str, torch.Tensor]


class Uma(torch.nn.Module):
    """The sizes of UMA-S, with forces as the energy's gradient."""

    def __init__(self, in_chunks: bool) -> None:
        super().__init__()
        self.backbone = eSCNMDMoeBackbone(
            num_experts=32,
            use_composition_embedding=True,
            sphere_channels=128,
            hidden_channels=128,
            edge_channels=128,
            num_layers=4,
            lmax=2,
            mmax=2,
            cutoff=6.0,
            otf_graph=True,
            num_distance_basis=64,
            ff_type="spectral",
            chg_spin_emb_type="rand_emb",
            direct_forces=False,
            dataset_mapping={"omol": "omol", "omat": "omat"},
            activation_checkpointing=in_chunks,
            edge_chunk_size=500,
        )
        self.head = MLP_EFS_Head(self.backbone, wrap_property=False)

    def forward(self, batch: Any) -> Results:
        results = self.head(batch, self.backbone(batch))
        return {name: results[name] for name in ("energy", "forces")}


def batch_of(molecules: int, crystals: int) -> Any:
    """Rattled, so that no force vanishes by symmetry."""
    systems = [(build.molecule(name, vacuum=8), "omol") for name in MOLECULES[:molecules]]
    cells = (("Cu", "fcc", 3.6), ("NaCl", "rocksalt", 5.64), ("Si", "diamond", 5.43))
    systems += [(build.bulk(*cell, cubic=True), "omat") for cell in cells[:crystals]]
    parts = []
    for seed, (atoms, task) in enumerate(systems):
        atoms.rattle(0.05, seed=seed)
        parts.append(AtomicData.from_ase(atoms, task_name=task, r_data_keys=[]))
    return atomicdata_list_to_batch(parts)


def predict(model: Uma, batch: Any) -> Results:
    """As fairchem's predictor, with frozen weights. The model draws its edges' rotations."""
    torch.manual_seed(0)
    results: Results = model.eval().requires_grad_(False)(batch.clone())
    return results


def train(model: Uma, optimizer: torch.optim.Optimizer, batch: Any) -> Results:
    """One step towards zero energies and forces, which takes second derivatives."""
    torch.manual_seed(0)
    optimizer.zero_grad()
    results = model.train().requires_grad_(True)(batch.clone())
    loss = results["energy"].square().mean() + results["forces"].square().mean()
    loss.backward()
    optimizer.step()
    return {name: w.grad for name, w in model.named_parameters() if w.grad is not None}


def largest_difference(ours: Results, theirs: Results) -> float:
    """Of any tensor, as a share of its norm."""
    if ours.keys() != theirs.keys():
        sys.exit("the two sides have gradients for different weights")
    shares = [torch.dist(ours[k], theirs[k]) / theirs[k].norm() for k in ours if theirs[k].any()]
    largest = torch.stack(shares).max().item()
    if not largest < 1e-4:
        sys.exit(f"the results differ by {largest:.1e}")
    return float(largest)


def compare(
    name: str, ours: Callable[[], Results], peer: Callable[[], Results], rounds: int
) -> None:
    difference = largest_difference(ours(), peer())
    own, other = compare_times(ours, [peer], rounds)
    print_row(name, f"{own:.0f}", f"{other:.0f}", f"{other / own:.2f}", f"{difference:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--in_chunks", action="store_true", help="with activation checkpointing")
    options = parser.parse_args()
    enter_peer_environment()
    theirs = Uma(options.in_chunks)
    models = orthic.nn.swap_mole(deepcopy(theirs)), theirs
    weights = sum(weight.numel() for weight in theirs.parameters())
    print_heading(
        f"PyTorch {torch.__version__}, fairchem-core {version('fairchem-core')}, "
        f"{weights / 1e6:.0f}M weights",
        *("Work", "Orthic ms", "fairchem ms", "Ratio", "Largest difference"),
    )
    for molecules, crystals in ((16, 0), (5, 3)):
        batch = batch_of(molecules, crystals)
        size = f"{molecules + crystals} systems, {len(batch.pos)} atoms"
        ours, peer = (partial(predict, model, batch) for model in models)
        compare(f"Energies and forces; {size}", ours, peer, options.rounds)
        ours, peer = (
            partial(train, model, torch.optim.SGD(model.parameters(), 1e-4, fused=True), batch)
            for model in models
        )
        compare(f"A training step; {size}", ours, peer, options.rounds)
        largest_difference(*(dict(model.named_parameters()) for model in models))


if __name__ == "__main__":
    main()
