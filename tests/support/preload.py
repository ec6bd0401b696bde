"""What the fork server does once, so that no `broker` process that it forks has to."""

import gc
import pkgutil
from importlib import import_module
from tempfile import NamedTemporaryFile

from pydantic import BaseModel

import broker
import workers

gc.disable()  # Imports make no garbage.

for package in (broker, workers):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
# These are imported on first use. A forked process loads pytest's script, as its parent's __main__.
for name in ("pytest", "rich.console", "rich.live", "rich.table", "tests.support.forking"):
    import_module(name)


def _build_validators(base):
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_validators(model)


_build_validators(BaseModel)
# Checking a worker config compiles the pod's template.
with NamedTemporaryFile("w") as config:
    print("{}", file=config, flush=True)
    import_module("workers.admin.config_file").read_settings(config.name)
gc.freeze()
gc.enable()
