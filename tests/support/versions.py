"""The ends of the supported range, as conda-forge's packages. See docs/operate/deploy.md."""

from tests.support.requirements import unavailable
from workers.sandbox import programs
from workers.sandbox.errors import SandboxError

RELEASE_1 = "46a75c52166ea66f921c854ae0e4b3757fa2f30d"

UNSUPPORTED_REDIS = "redis-server 6.2.*"
OLDEST_REDIS = "redis-server 7.0.*"
NEWEST_REDIS = "redis-server"
VALKEY = "valkey-server"
NEWEST_PYTHON = "python 3.15.*"
OLDEST_KUBERNETES = "kubernetes-server 1.29.*"


def fetch(program, package):
    try:
        return programs.fetch(program, package)
    except SandboxError as error:
        unavailable(str(error))
