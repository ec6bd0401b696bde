"""Finds the servers' programs on PATH, or fetches them from conda-forge into the user's cache."""

import asyncio
import os
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workers.sandbox.errors import SandboxError

SERVERS = ("redis-server", "etcd", "kube-apiserver", "kube-scheduler")

_KUBERNETES = "kubernetes-server 1.34.*"
_PACKAGES = {
    "redis-server": "redis-server",
    "etcd": "etcd",
    "kube-apiserver": _KUBERNETES,
    "kube-scheduler": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "kubelet": _KUBERNETES,
    "kubectl": "kubernetes-client 1.34.*",
    "helm": "kubernetes-helm 4.*",
    "docker-compose": "docker-compose 5.*",
    "rclone": "rclone 1.73.*",
    "weed": "seaweedfs",
}
_CHANNEL = "conda-forge"
_MACHINES = ("x86_64", "aarch64")
_COMPLETE = ".complete"


def require_linux() -> None:
    if platform.system() != "Linux":
        raise SandboxError(
            f"The sandbox needs Linux, and this is {platform.system()}. Run it in WSL 2, a Linux "
            "container or a virtual machine, or start `broker worker` with a Redis and a cluster "
            "of your own, such as kind or minikube."
        )


def find(program: str) -> Path:
    """The path of `program`, fetched first if this machine does not have it."""
    require_linux()
    if on_path := shutil.which(program):
        return Path(on_path).absolute()
    return fetch(program, _PACKAGES[program])


def fetch(program: str, package: str) -> Path:
    """The path of `program` in a conda-forge package, such as `redis-server 7.0.*`."""
    prefix = cache_folder() / package.removesuffix(".*").replace(" ", "-")
    path = prefix / "bin" / program
    if not _is_complete(prefix, path):
        try:
            _fetch_once(package, prefix, path)
        except OSError as error:
            raise SandboxError(
                f"Cannot store {program} in {prefix.parent}: {error.strerror}. "
                "Set XDG_CACHE_HOME to a writable folder."
            ) from error
    return path


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base, "kube-broker", platform.machine()).absolute()


def _is_complete(prefix: Path, program: Path) -> bool:
    return (prefix / _COMPLETE).exists() and program.exists()


def _fetch_once(package: str, prefix: Path, program: Path) -> None:
    import fcntl  # not at the top, so that Windows gets as far as require_linux

    if platform.machine() not in _MACHINES:
        raise SandboxError(
            f"The sandbox fetches its servers for {' and '.join(_MACHINES)} only, and this is "
            f"{platform.machine()}. Put {', '.join(SERVERS)} on PATH instead."
        )
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_complete(prefix, program):
            return
        # Packages have their prefix written into them, so they cannot be installed aside and
        # renamed. The marker comes last instead, and a prefix without one is thrown away.
        shutil.rmtree(prefix, ignore_errors=True)
        print(f"Fetching {prefix.name} from conda-forge into {prefix.parent}", file=sys.stderr)
        try:
            _install(package, prefix)
        except Exception as error:  # rattler's errors have no common base
            cause = str(error).strip().partition("\n")[0]
            raise SandboxError(
                f"Cannot fetch {program.name} from conda-forge: {cause}. The sandbox needs the "
                f"network on first use, unless {', '.join(SERVERS)} are on PATH."
            ) from error
        (prefix / _COMPLETE).touch()


def _install(package: str, prefix: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        downloads = prefix.parent / "downloads"
        records = await rattler.solve(
            [_CHANNEL],
            [package],
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages")

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(solve_and_install())
    else:
        with ThreadPoolExecutor(1) as thread:  # a thread has room for one event loop
            thread.submit(asyncio.run, solve_and_install()).result()
