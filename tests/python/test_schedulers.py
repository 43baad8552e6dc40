import copy

import orthic
import pytest
import torch
from releases import needs_pytorch


def optimizer():
    return torch.optim.SGD([torch.zeros(1)], lr=1)


def rates(scheduler, steps):
    seen = []
    for _ in range(steps):
        seen.append(scheduler.optimizer.param_groups[0]["lr"])
        scheduler.optimizer.step()
        scheduler.step()
    return seen


def test_the_inverse_square_root_has_llm_foundrys_values_in_mixed_units():
    scheduler = orthic.InverseSquareRootWithWarmup(
        optimizer(),
        "20ba",
        "64tok",
        "40sp",
        alpha_f_decay=0.4,
        alpha_f_cooldown=0.1,
        max_duration="2ep",
        batch_size=4,
        sequence_length=8,
        steps_per_epoch=50,
    )
    seen = rates(scheduler, 101)
    assert [seen[t] for t in (0, 10, 20, 36, 90, 95, 100)] == pytest.approx(
        [0, 0.5, 1, 0.6, 0.5, 0.3, 0.1]
    )


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("constant_with_warmup", {"t_warmup": 2, "alpha": 0.5}, [0, 0.25, 0.5, 0.5]),
        ("linear_decay_with_warmup", {"t_warmup": "0.5dur", "max_duration": 4}, [0, 0.5, 1, 0.5]),
        ("cosine_with_warmup", {"t_warmup": 0, "t_max": 3, "alpha_f": 0.2}, [1, 0.8, 0.4, 0.2]),
        ("warmup_stable_decay", {"warmup_steps": 2, "total_steps": 4}, [0.5, 1, 1, 0.5]),
    ],
)
def test_the_other_schedules(name, keys, expected):
    assert rates(orthic.build_scheduler(name, optimizer(), **keys), 4) == pytest.approx(expected)


def test_a_new_length_wins_on_resuming():
    short, resumed, long = (
        orthic.InverseSquareRootWithWarmup(optimizer(), 2, 2, 3, end) for end in (10, 20, 20)
    )
    rates(short, 10)
    resumed.load_state_dict(short.state_dict())
    assert rates(resumed, 10) == rates(long, 20)[10:]


keeps_tensor_rates = needs_pytorch("2.11", "an old SequentialLR overwrites a tensor initial_lr")


@pytest.mark.filterwarnings("ignore:.*(optimizer.step|epoch parameter)")
@pytest.mark.parametrize("as_rate", [float, pytest.param(torch.tensor, marks=keeps_tensor_rates)])
@pytest.mark.parametrize("optimizer_first", [True, False])
@pytest.mark.parametrize("pause", [0, 2, 4, 5, 6, 9])
@pytest.mark.parametrize("order", ["ours theirs", "theirs ours", "ours ours"])
def test_a_sequence_resumes_with_the_unbroken_rates(order, pause, optimizer_first, as_rate):
    def start():
        sgd = torch.optim.SGD([torch.zeros(1)], lr=as_rate(1.0))
        members = [
            orthic.InverseSquareRootWithWarmup(sgd, 2, 1 + place, 0, 20)
            if name == "ours"
            else torch.optim.lr_scheduler.LinearLR(sgd, 0.5, 0.1, 8)
            for place, name in enumerate(order.split())
        ]
        return sgd, torch.optim.lr_scheduler.SequentialLR(sgd, members, [5])

    def run(pair, steps):
        return [(float(pair[0].param_groups[0]["lr"]), pair[1].step())[0] for _ in range(steps)]

    unbroken, resumed = start(), start()
    run(unbroken, pause)
    for index in (0, 1) if optimizer_first else (1, 0):
        resumed[index].load_state_dict(copy.deepcopy(unbroken[index].state_dict()))
    assert run(resumed, 8) == pytest.approx(run(unbroken, 8))


def test_a_cooldown_that_cannot_finish_warns():
    with pytest.warns(UserWarning, match="will not finish"):
        assert rates(orthic.InverseSquareRootWithWarmup(optimizer(), 8, 1, 5, 10), 10)[
            9
        ] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"t_scale": 0}, "t_scale is 0"),
        ({"t_warmup": -1}, "t_warmup is -1"),
        ({"t_warmup": "0.1dur"}, 'cannot be in units of "dur".'),
        ({"t_warmup": "5tok"}, "needs batch_size"),
        ({"t_max": "1dur"}, "needs max_duration"),
        ({"alpha_f_cooldown": 0.5}, "alpha_f_decay >= alpha_f_cooldown."),
    ],
)
def test_bad_schedules_are_named(keys, words):
    with pytest.raises(ValueError, match=words):
        orthic.build_scheduler(
            "inv_sqrt_with_warmup",
            optimizer(),
            **{"t_warmup": 1, "t_scale": 1, "t_cooldown": 1, "t_max": 9} | keys,
        )
