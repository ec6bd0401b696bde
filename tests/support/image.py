"""Building the Dockerfile with buildah, on a stand-in for its base image.

No registry is asked for anything. The stand-in has the base's name and version of Python, and is
made of conda-forge's Python and this machine's shell and `useradd`.
"""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

from tests.support.checkout import ROOT
from tests.support.requirements import unavailable
from tests.support.versions import fetch

NAME = "localhost/kube-broker:test"

_UNNEEDED = shutil.ignore_patterns(
    "__pycache__", "*.a", "test", "idlelib", "tcl*", "tk*", "libpython*"
)


def build_image(folder: Path) -> Path:
    """Returns an OCI archive of the image."""
    if not shutil.which("buildah"):
        unavailable("needs buildah; .ci/run names the Debian packages")
    [base] = set(re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    version = re.fullmatch(r".*/python:([\d.]+)-slim", base)[1]
    python = fetch("python", f"python {version}.*")
    _download_wheels(python, folder / "wheels")
    _make_root(python, folder / "root")

    def buildah(*words):
        storage = ["--root", folder / "storage", "--runroot", folder / "run"]
        return _run("buildah", *storage, "--storage-driver", "vfs", *words).strip()

    archive = folder / "image.tar"
    try:
        container = buildah("from", "scratch")
        buildah("copy", container, folder / "root", "/")
        buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin", container)
        buildah("commit", "--rm", container, base)
        options = ["--isolation", "chroot", "--pull-never", "--volume", f"{folder}/wheels:/wheels"]
        buildah("build", *options, "--tag", NAME, ROOT)
        buildah("push", "--disable-compression", NAME, f"oci-archive:{archive}:{NAME}")
    finally:
        shutil.rmtree(folder / "storage", ignore_errors=True)
        shutil.rmtree(folder / "root")
    return archive


def _download_wheels(python, folder):
    """Here, where pip has this machine's settings. The build itself then needs no network."""
    _run(python, "-m", "venv", folder / "venv")
    builders = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    options = ["--quiet", "--wheel-dir", folder, "--constraint", ROOT / "constraints.txt"]
    _run(folder / "venv/bin/pip", "wheel", *options, *builders, f"{ROOT}[worker]")
    [ours] = folder.glob("kube_broker-*.whl")
    ours.unlink()  # The Dockerfile must build its own.


def _make_root(python, root):
    local = root / "usr/local"
    shutil.copytree(python.parents[1] / "lib", local / "lib", symlinks=True, ignore=_UNNEEDED)
    programs = {
        local / "bin/python": python,
        root / "bin/sh": "/bin/sh",
        root / "usr/sbin/useradd": "/usr/sbin/useradd",
    }
    extensions = list((local / "lib").glob("python3.*/lib-dynload/*.so"))
    linked = re.findall(r"\s(/lib\S+) \(", _run("ldd", *programs.values(), *extensions))
    for target, source in (programs | {root / each[1:]: each for each in linked}).items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    # Wheels may ask for these, although Python itself does not.
    [libc] = {Path(each) for each in linked if Path(each).name == "libc.so.6"}
    for name in ("librt.so.1", "libdl.so.2", "libpthread.so.0"):
        shutil.copy(libc.with_name(name), root / libc.parent.relative_to("/"))
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)


def _run(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout
