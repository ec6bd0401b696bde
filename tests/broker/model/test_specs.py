"""What people may type, and what they are told when it is wrong."""

from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.errors import InvalidInput
from broker.model import sealing
from broker.model.job import to_spec
from broker.model.options import options_of
from broker.model.quantities import format_duration, parse_duration, parse_quantity

seeded = settings(derandomize=True, deadline=None, database=None)
UNITS = {"": 1, "m": Fraction(1, 1000), "k": 1000, "G": 10**9, "Mi": 2**20, "Ti": 2**40, "e3": 1000}


@pytest.mark.parametrize(
    ("field", "held", "spellings"),
    [
        ("accelerators", ("L4:1",), ["L4", " L4 : 1 ", {"L4": 1}, {"L4": None}, ["L4:1.0", "L4"]]),
        ("accelerators", ("L4:2", "T4:1"), [["L4:2", {"T4": 1}], {"L4:2": None, "T4": 1}]),
        ("accelerators", ("nvidia:80GB+:2",), ["NVIDIA:80gb+:2"]),
        ("cpus", "10", [10, 10.0, "10+", "10000m"]),
        ("memory", "64G", [64, 64.0, "64GB", "64 gb", "64G"]),
        ("memory", "1.5Gi+", ["1.50GiB+", "1.5gi+"]),
        ("infra", "k8s/east", ["Kubernetes/east", "*/east"]),
    ],
)
def test_spellings_of_one_thing_make_one_spec(field, held, spellings):
    for spelling in spellings:
        assert getattr(to_spec({"resources": {field: spelling}}).resources, field) == held


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"rnu": "x"}, "rnu: unknown field. Did you mean run?"),
        ({"cpus": 1}, "Did you mean resources.cpus?"),
        ({"resources": {"run": "x"}}, "It belongs at the top level"),
        ({"resources": {"accelerators": "L4:0.5"}}, "whole GPUs only"),
        ({"resources": {"accelerators": "2"}}, "write GPU:2 for any"),
        ({"gpus": "L4"}, "Did you mean resources.accelerators?"),
        ({"image": "python"}, "Did you mean resources.image_id?"),
        ({"resources": {"cpus": 0}}, "resources.cpus: must be a number of CPUs above 0"),
        ({"resources": {"memory": "512m"}}, "write M or Mi"),
        ({"resources": {"infra": "aws"}}, "must be k8s"),
        ({"envs": {"1A": "hunter2"}}, "envs.1A: a variable's name"),
        ({"envs": {"A": ["hunter2"]}}, "envs.A: must be text"),
        ({"run": "hunter2\0"}, "run: must not contain a NUL"),
        ({"run": "hunter2\ud800"}, "run: is not valid Unicode"),
        ({"run": "x", "command": ["x"]}, "not both"),
        ({"command": "x"}, "command: must be a list"),
        ({"tolerations": [{}]}, "tolerations[0]: give a key"),
    ],
)
def test_a_mistake_gets_one_message_without_the_value(job, message):
    with pytest.raises(InvalidInput) as caught:
        to_spec(job)
    [problem] = caught.value.problems
    assert message in problem
    assert "hunter2" not in problem


@seeded
@given(st.integers(0, 10**12), st.integers(0, 999), st.sampled_from(list(UNITS)))
def test_quantities_are_exact(whole, part, unit):
    assert (
        parse_quantity(f"{whole}.{part:03}{unit}") == (whole + Fraction(part, 1000)) * UNITS[unit]
    )


@settings(seeded, max_examples=400)
@given(
    st.sampled_from(["cpus", "memory", "accelerators"]),
    st.from_regex(r"[+-]?[0-9.]{1,12} ?[eEkmMGTx:]?[iB0-9]?\+?", fullmatch=True) | st.floats(),
)
def test_an_amount_is_refused_or_survives_the_wire(field, amount):
    try:
        spec = to_spec({"resources": {field: amount}})
    except InvalidInput as error:
        assert str(error).startswith(f"resources.{field}: ")
        return
    assert to_spec(spec.as_dict()) == spec
    assert all(option.millicpus > 0 and option.memory > 0 for option in options_of(spec.resources))


@seeded
@given(st.integers(0, 3599) | st.integers(0, 1439).map(lambda minutes: minutes * 60))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def test_a_sealed_value_opens_only_at_its_address_with_its_key():
    key, address = sealing.new_private_key(), sealing.SecretBinding("ada", "hf", "env", "east", 1)
    sealed = sealing.seal({"A": b"\xff"}, address, sealing.public_key_of(key))
    assert sealing.unseal(sealed, address, key) == {"A": b"\xff"}
    for wrong in (
        (sealed, replace(address, owner="bob"), key),
        (sealed, replace(address, revision=2), key),
        (sealed, address, sealing.new_private_key()),
        ("not base64", address, key),
    ):
        with pytest.raises(InvalidInput):
            sealing.unseal(*wrong)
