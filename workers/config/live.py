"""The settings of a running worker, which change when the installation's rules do."""

from workers.config.settings import Settings
from workers.wakeups import Signal


class LiveSettings:
    """`current` is the worker's own file, with the stored rules laid over it.

    Read `current` at each use. Whatever is worked out from it must be renewed on `changed`.
    """

    def __init__(self, settings: Settings) -> None:
        self.current = settings
        self.changed: Signal[[]] = Signal()

    def replace(self, settings: Settings) -> None:
        if settings != self.current:
            self.current = settings
            self.changed()
