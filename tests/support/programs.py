"""Jobs that must behave as in a terminal: as processes, in the sandbox and under a kubelet."""

import re
import time
from typing import NamedTuple

from tests.support.logs import texts
from tests.support.waiting import eventually

# It never flushes. It is slow, so that whatever would cut it short has the time to.
SAVER = """
import os, signal, sys, time
def save(*_):
    print("saving")
    time.sleep(float(os.environ.get("PAUSE", 0.5)))
    print("saved")
    sys.exit(7)
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(600)
"""
TRAIN = '/usr/bin/python3 -c "$SAVER"'
SAVED = ("ready", "saving", "saved")


class Stop(NamedTuple):
    """It is stopped once it has said `ready`, and its log must then be `log`."""

    run: str
    log: tuple[str, ...] = SAVED
    needs_bash: bool = False


STOPS = {
    "tee": Stop(f"PAUSE=3 {TRAIN} | tee log; echo went on"),
    "stderr too": Stop(f"{TRAIN} 2>&1 | tee log"),
    "two filters": Stop(f"{TRAIN} | while read -r line; do echo $line; done | tee log"),
    "grep": Stop(f"{TRAIN} | (head -n 1 >&2; grep -v ing) | tee log", ("ready", "saved")),
    "fed and filtered": Stop(f"yes | {TRAIN} | tee log"),
    "script": Stop(f"echo '{TRAIN} | tee log; echo went on' >s; sh s; echo went on"),
    "script, no pipe": Stop(f"echo '{TRAIN}; echo went on' >s; sh s; echo went on"),
    "subshell": Stop(f"({TRAIN}; echo went on) | tee log"),
    "background": Stop(f"{TRAIN} | tee log & sleep 600"),
    "timeout": Stop("timeout 600 sh -c 'echo ready; sleep 600'; echo went on", ("ready",)),
    "substitution": Stop(f"{TRAIN} > >(tee log)", needs_bash=True),
    "whole output": Stop(f"exec > >(tee log); {TRAIN}", needs_bash=True),
    "sleep": Stop("echo ready; sleep 600; echo went on", ("ready",)),
    "sleep and tee": Stop("(echo ready; sleep 600) | tee log", ("ready",)),
    "a reader that stays": Stop(f"{TRAIN} | (tee log; sleep 600)"),
    "a cut input": Stop("(echo ready >&2; sleep 600) | (cat; echo whole)", ("ready",)),
    "own trap": Stop(
        "trap 'sleep 0.2; echo bye; exit' TERM; echo ready; sleep 600 & wait", ("ready", "bye")
    ),
    "own trap and tee": Stop(
        "(trap 'sleep 3; echo bye; exit' TERM; sleep 600 & echo ready; wait) | tee log",
        ("ready", "bye"),
    ),
    "own trap waits for tee": Stop(
        f"exec > >(tee log); trap 'wait; exit' TERM; {TRAIN} & wait $!", needs_bash=True
    ),
    "exit trap": Stop(f"trap 'echo last' EXIT; {TRAIN} & wait", (*SAVED, "last")),
    "a deaf daemon": Stop(
        "(trap '' TERM; sleep 600 &) ; echo ready; sleep 600; echo went on", ("ready",)
    ),
}

DEBIAN_GUARD = "case $- in\n    *i*) ;;\n      *) return;;\nesac\n"
UBUNTU_GUARD = '[ -z "$PS1" ] && return\n'
# What `conda init` and an installer leave: a function, and a folder on the PATH.
INSTALL = """
mkdir ~/bin && printf '#!/bin/sh\\necho tool\\n' >~/bin/tool && chmod +x ~/bin/tool
cat >>~/.bashrc <<'END'
conda() { export ACTIVE=$2; }
export PATH=~/bin ODD='a$-b'
cd /
END
"""
USE = 'conda activate e; echo "$(tool) $ACTIVE $ODD $# $(basename "$PWD")"'


def said(lines):
    """Without a shell's remark that a command was stopped."""
    # The remark and a program's line can both come before either's line feed.
    text = re.sub(r"(?m)^(\w*)Terminated(\w*)\n\n", r"\1\2\n", "".join(f"{n}\n" for n in lines))
    return tuple(line for line in text.splitlines() if "Terminated" not in line)


def send_endings(client, job, image, folder):
    """Sends jobs that end by themselves. Returns the function that checks how they did."""
    client.create_secret("phrase", {"PHRASE": "hunter2 and more"})
    (folder / "shard").write_text("sent")
    write = "import json, os; json.dump({}, open(os.environ['BROKER_RESULT'], 'w'))".format
    jobs = {
        "bashrc": job(USE) | {"setup": f'printf %s "$GUARD" >~/.bashrc\n{INSTALL}'},
        "run": job("sudo-x true; no-conda activate"),
        "setup": job("true") | {"setup": "echo 'no-git clone' >s; sh s"},
        "secret": job("$PHRASE"),
        "command": job(None) | {"command": ["no-python", "train.py"]},
        "diverged": job(f'''python3 -c "{write("[float('nan'), 0.5]")}"; exit 3'''),
        "cut": job(f'''python3 -c "{write("[0] * 1200")}"; cat ~/in-$RANK/$BROKER_JOB_ID''')
        | {"num_nodes": 2, "file_mounts": {"~/in-$RANK/$BROKER_JOB_ID": str(folder / "shard")}},
    }
    jobs["bashrc"]["envs"] = {"GUARD": DEBIAN_GUARD}
    sent = client.submit_many(jobs.values())

    def check():
        ended = dict(zip(jobs, client.wait_many([each.id for each in sent], 120), strict=True))
        lack = f"not found in the image {image}"
        assert {name: (each.reason, each.message) for name, each in ended.items()} == {
            "bashrc": (None, None),
            "run": ("Error", f"exited with code 127: sudo-x and no-conda were {lack}"),
            "setup": ("SetupFailed", f"setup exited with code 127: no-git was {lack}"),
            "secret": ("Error", f"exited with code 127: a program was {lack}"),
            "command": ("StartError", f"no-python was {lack}"),
            "diverged": (
                "Error",
                "exited with code 3; NaN or Infinity in $BROKER_RESULT became null",
            ),
            "cut": (
                None,
                "$BROKER_RESULT was dropped: Kubernetes cut it to 2457 bytes, "
                "which is the limit in a pod of 5 containers",
            ),
        }
        assert ended["diverged"].result == [None, 0.5]
        assert texts(client, ended["bashrc"])[0].startswith("tool e a$-b 0")
        assert texts(client, ended["cut"]) == ["sent", "sent"]

    return check


def stop_all(client, jobs):
    """Cancels each once it is ready. Returns their logs."""
    sent = dict(zip(jobs, client.submit_many(jobs.values()), strict=True))
    for each in sent.values():
        eventually(lambda each=each: "ready" in texts(client, each), 120)
    began = time.time()
    client.cancel_many([each.id for each in sent.values()])
    ended = client.wait_many([each.id for each in sent.values()], 60)
    slow = [name for name, each in zip(sent, ended, strict=True) if each.ended_at - began > 25]
    assert not slow, [(name, texts(client, sent[name])) for name in slow]
    return {name: said(texts(client, each)) for name, each in sent.items()}
