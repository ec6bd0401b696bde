"""All of a job's pods get one model."""

from tests.support.placement import ask, capacity_of, chosen, node, pod
from workers.placement.fit import check_fit


def test_a_gang_takes_the_model_of_which_there_is_enough():
    capacity = capacity_of(node("a", "L4", 2), node("b", "A100", 4))
    assert chosen(capacity, ask("GPU:2")) == ["a"]
    assert chosen(capacity, ask("GPU:2"), 2) == ["b", "b"]


def test_models_do_not_add_up():
    capacity = capacity_of(node("a", "L4", 2), node("b", "A100", 4), pod("p", "b", 1))
    assert check_fit(capacity, ask("GPU:2"), 2).reason == "GpusBusy"
    assert check_fit(capacity, ask("GPU:2"), 3).fit == "never"
    assert check_fit(capacity, ask("GPU:2"), 3, also=[node("gone", "A100", 2)]).fit == "later"
