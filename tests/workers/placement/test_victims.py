"""The choice of victims, against brute force."""

import pytest

from benchmarks.victims import Case, Running, case_of, fewest_gpus, our_victims


@pytest.mark.parametrize("seed", range(40))
def test_the_victims_make_room_with_the_fewest_gpus(seed):
    victims = our_victims(case := case_of(seed))
    assert case.fits_without(victims) and all(job.borrows for job in victims)
    assert sum(job.total for job in victims) == fewest_gpus(case)


def test_of_equal_victims_the_youngest_go():
    running = [Running(2, (node,), age, True) for age, node in enumerate("abababab")]
    assert {job.age for job in our_victims(Case(["a", "b"], running, 4, 1))} == {0, 2}


def test_nobody_is_stopped_in_vain():
    running = [Running(1, ("a",), 1, False), Running(7, ("a",), 1, True)]
    assert our_victims(Case(["a"], running, 8, 1)) == []
