"""Reading the name of a missing program in the words of shells and runtimes."""

import pytest

from workers.outcomes.missing_programs import programs_in, with_programs_named
from workers.outcomes.outcome import Outcome


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("/usr/bin/bash: line 3: conda: command not found", ["conda"]),
        ("./train.sh: 2: g++: not found", ["g++"]),
        ("bash: line 1: exec: torchrun: not found", ["torchrun"]),
        (
            "bash: line 1: /opt/conda/bin/python: No such file or directory",
            ["/opt/conda/bin/python"],
        ),
        ("bash: line 1: ./run.sh: cannot execute: required file not found", ["./run.sh"]),
        ("/usr/bin/env: \u2018python\u2019: No such file or directory", ["python"]),
        ("env: can't execute 'python': No such file or directory", ["python"]),
        ("timeout: failed to run command 'uv': No such file or directory", ["uv"]),
        ("50%\rsudo: apt: command not found\r", ["apt"]),
        ("a: error while loading shared libraries: b.so: cannot open shared object file", ["b.so"]),
        ("workdir: the image has no git. Use one that has, or a local folder.", ["git"]),
        ("cat: data.txt: No such file or directory", []),
        ("bash: line 1: cd: data: No such file or directory", []),
        ("bash: line 1: \x1b[2J: command not found", []),
    ],
)
def test_in_a_log(line, named):
    assert programs_in(["first", line, line, "last"]) == named


@pytest.mark.parametrize(
    ("message", "programs", "told"),
    [
        (
            "exited with code 127",
            [],
            "exited with code 127: a program was not found in the image i",
        ),
        (
            "setup exited with code 127",
            ["sudo", "git"],
            "setup exited with code 127: sudo and git were not found in the image i",
        ),
        (
            'rank 1: runc: exec: "/t": stat /t: no such file or directory',
            [],
            "rank 1: /t was not found in the image i",
        ),
        ("executable file `t` not found in $PATH", [], "t was not found in the image i"),
        ('exec: "/t": permission denied', [], 'exec: "/t": permission denied'),
        ("exited with code 1", [], "exited with code 1"),
    ],
)
def test_the_message(message, programs, told):
    assert with_programs_named(Outcome("failed", "Error", message), "i", programs).message == told
