"""What a release has offered, every later one offers: Python names, commands and schemas."""

from tests.surface.record import present, recorded


def test_nothing_that_was_offered_is_gone():
    assert sorted(recorded() - present()) == [], "this would break users' programs"


def test_all_that_is_offered_is_recorded():
    advice = "if users need these for good, run `python -m tests.surface.record`"
    assert sorted(present() - recorded()) == [], advice
