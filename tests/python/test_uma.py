"""A small UMA model of fairchem-core, with and without swap_mole."""

from copy import deepcopy

import orthic
import pytest
import torch

pytest.importorskip("fairchem.core", reason="fairchem-core pins a PyTorch of its own")

from ase import build
from fairchem.core.datasets.atomic_data import AtomicData, atomicdata_list_to_batch
from fairchem.core.models.uma.escn_md import MLP_EFS_Head
from fairchem.core.models.uma.escn_moe import eSCNMDMoeBackbone


def results_of(backbone, head, batch):
    torch.manual_seed(0)
    outputs = head(batch, backbone(batch))
    energy, forces = outputs["energy"], outputs["forces"]
    (energy.square().mean() + forces.square().mean()).backward()
    gradients = {name: weight.grad for name, weight in backbone.named_parameters()}
    return {"energy": energy, "forces": forces} | gradients


@pytest.mark.parametrize("in_chunks", [False, True])
def test_energies_forces_and_gradients_are_fairchems(in_chunks):
    """The lone atom has no edges, and the chunks cut through systems."""
    backbone = eSCNMDMoeBackbone(
        **dict.fromkeys(("sphere_channels", "hidden_channels", "edge_channels"), 16),
        num_experts=4,
        use_composition_embedding=True,
        num_distance_basis=8,
        otf_graph=True,
        direct_forces=False,
        dataset_mapping={"omol": "omol"},
        activation_checkpointing=in_chunks,
        edge_chunk_size=50,
    )
    head = MLP_EFS_Head(backbone, wrap_property=False)
    systems = [build.molecule(name, vacuum=8) for name in ("H2O", "Li", "CH3CH2OH", "NH3")]
    parts = [AtomicData.from_ase(atoms, task_name="omol", r_data_keys=[]) for atoms in systems]
    swapped = orthic.nn.swap_mole(deepcopy(backbone))
    ours, theirs = (
        results_of(each, head, atomicdata_list_to_batch(parts)) for each in (swapped, backbone)
    )
    assert sum(isinstance(module, orthic.nn.MOLE) for module in swapped.modules()) == 12
    for name, expected in theirs.items():
        if expected is None:
            assert ours[name] is None
        else:
            assert torch.dist(ours[name], expected) <= 1e-4 * expected.norm(), name
