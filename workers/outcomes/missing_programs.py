"""Naming the program that a job called and its image lacks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from workers.outcomes.outcome import Outcome

_MAX_LINES, _MAX_PROGRAMS = 20, 3
_NAME = r"[\w.+/@~-]{1,200}"
_QUOTED = rf"['\"\u2018]?({_NAME})['\"\u2019]?"
# As shells, sudo, env, timeout and the dynamic linker say it, and templates/git-clone.sh.
_IN_A_LOG = re.compile(
    rf": {_QUOTED}: (?:(?:command )?not found$|cannot execute: required|cannot open shared object)"
    rf"|(?:line \d+:|sh:|env:|can't execute|failed to run command) {_QUOTED}: No such file"
    r"|^workdir: the image has no (git)\."
)
# As runc and crun say it of a container's command.
_AT_THE_START = re.compile(
    rf'(?:exec: "|executable file `)({_NAME})["`].*(?:not found|no such file)', re.IGNORECASE
)
_EXIT = "exited with code 127"


def lacks_a_program(outcome: Outcome) -> bool:
    """Whether it ended with the code that shells give for that. Only its log says which."""
    return outcome.kind == "failed" and _EXIT in (outcome.message or "")


def programs_in(lines: Sequence[str]) -> list[str]:
    """Those that the end of a log says were not found."""
    found = [_IN_A_LOG.search(line[-1000:].rstrip()) for line in lines[-_MAX_LINES:]]
    return list(dict.fromkeys(each[each.lastindex or 0] for each in found if each))[-_MAX_PROGRAMS:]


def with_programs_named(outcome: Outcome, image: str, programs: Sequence[str]) -> Outcome:
    """`programs` are from the log. An outcome that has another cause stays as it is."""
    message = outcome.message or ""
    if lacks_a_program(outcome):
        message = message.replace(_EXIT, f"{_EXIT}: {_not_found(programs, image)}", 1)
    elif outcome.kind == "failed" and (found := _AT_THE_START.search(message)):
        rank = re.match(r"rank \d+: ", message)
        message = f"{rank[0] if rank else ''}{_not_found([found[1]], image)}"
    else:
        return outcome
    return replace(outcome, message=message)


def _not_found(programs: Sequence[str], image: str) -> str:
    names, verb = " and ".join(programs) or "a program", "were" if len(programs) > 1 else "was"
    return f"{names} {verb} not found in the image {image}"
