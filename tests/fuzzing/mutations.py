"""Seeded damage to valid input. FUZZ_ROUNDS and FUZZ_SEED make a longer or another run."""

import os
import random

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1500))
SEED = int(os.environ.get("FUZZ_SEED", 0))

JOB = {
    "name": "train",
    "key": "k",
    "group": "g",
    "priority": 1,
    "num_nodes": 2,
    "resources": {
        "accelerators": ["L4:1", "80GB+"],
        "cpus": "4+",
        "memory": "2x",
        "disk_size": 10,
        "image_id": {"east": "docker:python:3.12"},
        "labels": {"team": "a"},
        "any_of": [{"infra": "k8s/east"}, {"instance_type": "4CPU--16GB--V100:1"}],
    },
    "envs": {"A": "1"},
    "params": {"B": "2"},
    "secrets": ["hf"],
    "node_selector": {"zone": "a"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
    "retries": 1,
    "recover_on_exit_codes": [75],
    "timeout": "2h",
    "queue_timeout": 60,
    "shm_size": "2Gi",
    "config": {"kubernetes": {"pod_config": {"spec": {"containers": [{"env": []}]}}}},
    "setup": "true",
    "run": "echo $A",
}

_VALUES = [
    *(None, True, 0, -1, 1.5, 1e308, 2**63, -(2**63), 10**30, [], {}, [[]], [None], {"": ""}),
    *("", " ", "\0", "\n", "a" * 300, "1e99", "1e-99", "0x", "1:2:3", "٣", "²", "nan", "inf", "🚀"),
    *("$(A)", "{{a}}", "../..", "f" * 24, "9" * 30, ".", "0.0000001", "1x", "+", "k8s/", "\u2028"),
]
_BYTES = [
    *(bytes([each]) for each in b"\0\xff\n\t:,-&*!|>[]{}\"'\\#%"),
    b"---\n",
    b"<<: ",
    b"\\ud800",
]
_FIELDS = [*JOB, "after", "after_ids", "matrix", "shared", "nonce", "gpus", "job_recovery", "cloud"]


def generator():
    return random.Random(SEED)


def reshaped(value, dice):
    """With one part replaced, dropped, added or wrapped."""
    if isinstance(value, dict | list) and value and dice.random() < 0.85:
        copy = value.copy()
        place = dice.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        roll = dice.random()
        if roll < 0.05:
            del copy[place]
        elif roll < 0.12 and isinstance(copy, dict):
            copy[dice.choice([*_FIELDS, "", "\0"])] = dice.choice([copy[place], *_VALUES])
        else:
            copy[place] = reshaped(copy[place], dice)
        return copy
    return dice.choice([[value], {"a": value}, *_VALUES])


def scrambled(content, dice):
    start = dice.randrange(len(content) + 1)
    end = start + dice.choice([0, 1, 1, 5, 50])
    middle = dice.choice([b"", content[start:end] * 2, *_BYTES])
    return content[:start] + middle + (content[end:] if dice.random() < 0.95 else b"")
