"""NumPy's values, paths, enums and timedeltas make the same job as their plain spellings."""

import enum
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker import InvalidInput, JobSpec, Resources
from broker.model.job import to_spec

Size = enum.IntEnum("Size", {"LARGE": 8})
Gpu = enum.Enum("Gpu", {"SMALL": "L4"})
Mode = enum.Enum("Mode", {"FAST": "fast"}, type=str)
Rate = enum.Enum("Rate", {"LOW": 0.001}, type=float)


def pod(**spec):
    return {"kubernetes": {"pod_config": {"spec": spec}}}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float64(0.001), "0.001"),
        (np.float32(0.001), "0.001"),
        (np.float32(1e-5), "1e-05"),
        (np.float16(0.1), "0.1"),
        (np.longdouble("0.5"), "0.5"),
        (np.float64(1), "1.0"),
        (np.int8(-3), "-3"),
        (np.uint64(2**63), str(2**63)),
        (np.True_, "true"),
        (np.str_("adam"), "adam"),
        (np.array(0.1, np.float32), "0.1"),
        (PurePosixPath("/data/x"), "/data/x"),
        (Size.LARGE, "8"),
        (Gpu.SMALL, "L4"),
        (Mode.FAST, "fast"),
        (Rate.LOW, "0.001"),
        (Decimal("0.10"), "0.10"),
    ],
    ids=repr,
)
def test_a_scalar_is_the_text_that_it_stands_for(value, text):
    def job(x):
        variables = {"params": {"A": x}, "envs": MappingProxyType({"B": x})}
        matrix = {"C": [x], "D": (each for each in [x])}
        return JobSpec(name=x, key=x, command=["echo", x], matrix=matrix, **variables)

    assert job(value).model_dump_json() == job(text).model_dump_json()


@pytest.mark.parametrize(
    ("field", "value", "same"),
    [
        ("matrix", {"LR": np.array([0.1, 0.001], np.float32)}, {"LR": [0.1, 0.001]}),
        ("matrix", {"LR": np.logspace(-2, 0, 3)}, {"LR": [0.01, 0.1, 1.0]}),
        ("matrix", {"N": np.arange(2), "M": range(2)}, {"N": [0, 1], "M": [0, 1]}),
        ("matrix", {np.str_("ON"): np.array([True, False])}, {"ON": [True, False]}),
        ("command", np.array(["echo", "hi"]), ["echo", "hi"]),
        ("num_nodes", np.int64(2), 2),
        ("priority", Size.LARGE, 8),
        ("ssh", np.True_, True),
        ("recover_on_exit_codes", np.array([3, 4]), [3, 4]),
        ("timeout", timedelta(hours=1, minutes=30), "1h30m"),
        ("timeout", np.timedelta64(90, "m"), "1h30m"),
        ("queue_timeout", np.timedelta64(1_500_000_000, "ns"), 1.5),
        ("queue_timeout", np.float32(0.1), 0.1),
        ("shm_size", np.int32(2), 2),
        ("workdir", Path("src"), "src"),
        ("file_mounts", {PurePosixPath("/data"): Path("data")}, {"/data": "data"}),
        (
            "volumes",
            {PurePosixPath("/v"): {"name": "c", "sub_path": PurePosixPath("a/b")}},
            {"/v": {"name": "c", "sub_path": "a/b"}},
        ),
        ("resources", {"cpus": np.float32(0.1), "memory": np.int64(4)}, {"cpus": 0.1, "memory": 4}),
        ("resources", {"accelerators": {Gpu.SMALL: np.int64(2)}}, {"accelerators": "L4:2"}),
        ("resources", {"accelerators": np.array(["L4", "T4"])}, {"accelerators": ["L4", "T4"]}),
        ("resources", {"ports": range(80, 82)}, {"ports": "80-81"}),
        ("resources", {"ports": np.array([80, 81])}, {"ports": "80-81"}),
        ("resources", {"any_of": [{"use_spot": np.False_}]}, {"any_of": [{"use_spot": False}]}),
        ("config", pod(priority=np.int64(5), hostname=Mode.FAST), pod(priority=5, hostname="fast")),
        (
            "config",
            {"kubernetes": {"provision_timeout": timedelta(minutes=1)}},
            {"kubernetes": {"provision_timeout": 60}},
        ),
        (
            "tolerations",
            [{"key": "k", "effect": "NoExecute", "tolerationSeconds": timedelta(minutes=1)}],
            [{"key": "k", "effect": "NoExecute", "tolerationSeconds": 60}],
        ),
    ],
)
def test_a_field_takes_what_python_programs_hold(field, value, same):
    expected = JobSpec(**{field: same}).model_dump_json()
    assert JobSpec(**{field: value}).model_dump_json() == expected
    assert to_spec({field: value}).model_dump_json() == expected
    if field == "resources":
        assert Resources(**value) == Resources(**same)


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        ({"params": {"A": np.array([1, 2])}}, "params.A: must be text"),
        ({"params": {"A": np.complex64(1j)}}, "params.A: must be text"),
        ({"envs": {"A": timedelta(1)}}, r"envs.A: .*total_seconds\(\)"),
        ({"matrix": {"A": np.eye(2)}}, r"matrix.A\[0\]: must be text"),
        ({"timeout": np.timedelta64("NaT", "s")}, "timeout: must be"),
        ({"timeout": timedelta(0)}, "timeout: must be greater than 0"),
        ({"timeout": np.True_}, "timeout: is not a duration"),
        ({"num_nodes": np.float32(1.5)}, "num_nodes: must be a whole number"),
        ({"resources": {"ports": range(1, 10**12)}}, "more than 128 ports"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(job, problem):
    with pytest.raises(InvalidInput, match=problem):
        to_spec(job)


@settings(derandomize=True, max_examples=200)
@given(st.floats(allow_nan=False), st.floats(allow_nan=False, width=32), st.integers())
def test_numbers_lose_nothing_and_keep_their_spelling(double, single, whole):
    params = JobSpec(params={"A": double, "B": np.float64(double), "C": whole}).params
    assert params == {"A": repr(double), "B": repr(double), "C": repr(whole)}
    assert np.float32(JobSpec(params={"A": np.float32(single)}).params["A"]) == np.float32(single)


def test_numpy_is_never_imported():
    script = (
        "import broker, sys; broker.JobSpec(matrix={'A': range(2)}); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
