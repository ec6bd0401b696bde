"""What a pod sends to `broker cp` stays in the folder that was asked for."""

import io
import random
import tarfile
from contextlib import suppress
from tarfile import DIRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest

from broker import Refused
from broker.remote.unpacking import unpack


def archive(*members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, kind, target in ((".", DIRTYPE, ""), *members):
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, target, 0o4777
            member.size = 4 if kind == REGTYPE else 0
            tar.addfile(member, io.BytesIO(b"data"))
    content.seek(0)
    return content


def test_links_inside_are_kept_and_the_rest_is_reported(tmp_path):
    root = tmp_path / "copy"
    skipped = unpack(
        archive(
            ("./a/file", REGTYPE, ""),
            ("./b/soft", SYMTYPE, "../a/file"),
            ("./hard", LNKTYPE, "./a/file"),
            ("./away", SYMTYPE, "../elsewhere"),
            ("./pipe", FIFOTYPE, ""),
        ),
        root,
    )
    assert (root / "b/soft").read_text() == (root / "hard").read_text() == "data"
    assert (root / "a/file").stat().st_mode & 0o7777 == 0o755
    assert sorted(each.name for each in root.iterdir()) == ["a", "b", "hard"]
    assert len(skipped) == 2


@pytest.mark.parametrize("name", ["../beside", "a/../../beside"])
def test_a_name_that_leaves_the_folder_is_refused(tmp_path, name):
    with pytest.raises(Refused, match="outside what was asked for"):
        unpack(archive((name, REGTYPE, "")), tmp_path / "copy")
    assert not (tmp_path / "beside").exists()


def test_no_mix_of_names_and_links_reaches_outside(tmp_path):
    rng, links = random.Random(1), 0

    def path(words):
        return "/".join(rng.choices(words, k=rng.randint(1, 3)))

    for number in range(400):
        outer = tmp_path / str(number) / "x" / "y"
        members = [
            (path("ab."), rng.choice([DIRTYPE, REGTYPE, SYMTYPE, SYMTYPE, LNKTYPE]), target)
            for target in (path(["a", "b", ".", "..", ".."]) for _ in range(4))
        ]
        with suppress(Refused, OSError):
            unpack(archive(*members), outer / "copy")
        for each in (tmp_path / str(number)).rglob("*"):
            links += each.is_symlink()
            with suppress(RuntimeError):  # A loop of links leads nowhere.
                assert each in (outer, outer.parent) or each.resolve().is_relative_to(
                    outer / "copy"
                ), members
    assert links > 20
