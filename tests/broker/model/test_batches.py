"""A job is the same job however it travels."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.errors import InvalidInput
from broker.model.batches import Batch
from broker.model.commands import Launch
from broker.model.identity import keyed_id, unkeyed_id
from broker.model.job import MAX_JOB_BYTES, to_spec

variables = st.dictionaries(st.sampled_from("AB"), st.sampled_from(["", 1, "1", 'é"\n', True]))
jobs = st.fixed_dictionaries(
    {},
    optional={
        "name": st.sampled_from("ab"),
        "key": st.sampled_from("kl"),
        "run": st.sampled_from(["", "true"]),
        "priority": st.integers(0, 1),
        "envs": variables,
        "params": variables,
        "resources": st.sampled_from([{}, {"cpus": None}, {"cpus": 2}, {"accelerators": "L4"}]),
    },
).map(to_spec)


def facts(entries):
    return [(entry.id, entry.digest(), to_spec(entry.as_dict()).as_dict()) for entry in entries]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(jobs, min_size=1, max_size=6))
def test_packing_changes_no_id_digest_or_spec(specs):
    batch = Batch("ada", "c")
    sent = facts([batch.add(spec) for spec in specs])
    packed = Launch.model_validate_json(batch.body())
    whole = Launch.model_validate({"jobs": [spec.as_dict() for spec in specs]})
    for launch in (packed, whole):
        assert facts(Batch("ada", "c").unpack(launch)) == sent
    for spec, (_, digest, fields) in zip(specs, sent, strict=True):
        assert fields == spec.as_dict()
        assert digest == Batch("ada").add(spec).digest()


def test_ids_follow_the_public_recipe():
    keyed = hashlib.sha256(b"key\0ada\0k\0A\0x\0B\0y").hexdigest()
    assert keyed_id("ada", "k", {"B": "y", "A": "x"}) == keyed[:24]
    assert unkeyed_id("ada", "c-0") == hashlib.sha256(b"nonce\0ada\0c-0").hexdigest()[:24]


def test_what_a_sweep_shares_travels_once():
    batch = Batch("ada")
    for number in range(50):
        batch.add(to_spec({"run": "long script", "envs": {"N": number, "SAME": "long value"}}))
    assert batch.body().count("long") == 2


def test_an_oversize_job_is_refused():
    with pytest.raises(InvalidInput, match="the limit is"):
        Batch("ada").add(to_spec({"run": "x" * MAX_JOB_BYTES}))
