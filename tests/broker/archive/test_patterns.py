"""Ignore patterns mean what they mean to git, and none is slow."""

import os
import random
import subprocess

from broker.archive import patterns
from broker.archive.ignoring import IgnoreRules
from broker.archive.patterns import Patterns

PIECES = ["a", "b", "ab", "1", "*", "*", "*", "?", "[ab]", "[!a]", "[^b-z]", "[]a]", "[a-]"]
PIECES += ["[[:digit:]]", "[[:no:]]", "[b-a]", r"[\]1]", "[a/]", r"\*", r"\a", "\\ ", "[", "-"]


def test_patterns_agree_with_git_check_ignore(tmp_path):
    dice = random.Random(16)
    env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q", tmp_path], check=True, env=env)

    def name():
        return "".join(dice.choices("aaabbb1]-* ", k=dice.randint(1, 4)))

    def segment():
        text = "".join(dice.choices(PIECES, k=dice.randint(1, 4)))
        # Versions of git differ on a ** that follows plain text.
        return "**" if dice.random() < 0.2 else text.replace("**", "*a*").replace("**", "*")

    def pattern():
        body = "/".join(segment() for _ in range(dice.choice([1, 1, 2, 3, 4])))
        return dice.choice(["", "", "!", "/", "!/"]) + body + dice.choice(["", "", "/", " "])

    ours = {}
    for number in range(200):
        (top := tmp_path / str(number)).mkdir()
        # The longer files are indexed.
        lines = [pattern() for _ in range(dice.choice([2, 6, 60]))]
        (top / ".gitignore").write_text("\n".join(lines))
        rules = IgnoreRules().within(top)
        paths = [top.joinpath(*(name() for _ in range(dice.randint(1, 4)))) for _ in range(20)]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            text = str(path.relative_to(tmp_path))
            steps = [each for each in (path, *path.parents) if top in each.parents]
            ours[text] = any(rules.excludes(each, is_folder=each.is_dir()) for each in steps)
    command = ["git", "-C", tmp_path, "check-ignore", "-z", "--stdin"]
    listed = subprocess.check_output(command, input="\0".join(ours), env=env, text=True)
    ignored = set(listed.split("\0")[:-1])
    assert len(ours) / 10 < len(ignored) < len(ours) * 0.9
    assert {path for path, excluded in ours.items() if excluded} == ignored


def test_a_path_meets_few_patterns_of_a_long_file(monkeypatch):
    tried, matches = [], patterns._Pattern.matches
    monkeypatch.setattr(patterns._Pattern, "matches", lambda *a: tried.append(a) or matches(*a))
    rules = Patterns(f"*.x{number}" for number in range(5000))
    assert rules.excludes("src/a.x4321", False)
    assert rules.excludes("src/a.py", False) is None
    assert len(tried) < 50
