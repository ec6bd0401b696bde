"""The worker's log: JSON Lines on stderr, or aligned text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logging(level: str) -> None:
    renderers: list[Processor] = [structlog.processors.format_exc_info]
    if sys.stderr.isatty():
        # The default formatter of tracebacks prints local variables, which can hold secrets.
        plain = structlog.dev.plain_traceback
        renderers = [structlog.dev.ConsoleRenderer(exception_formatter=plain, repr_native_str=True)]
    else:
        renderers.append(structlog.processors.JSONRenderer())
    common: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    structlog.configure(
        processors=[*common, *renderers],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Libraries stay at warnings whatever the level: at debug, some print request bodies.
    handler = logging.StreamHandler(sys.stderr)
    without_meta = structlog.stdlib.ProcessorFormatter.remove_processors_meta
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=common, processors=[without_meta, *renderers]
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
