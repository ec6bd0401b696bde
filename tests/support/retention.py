"""Trimming the ledger, and seeing what is left."""

from workers.config.settings import Retention

FOR_EVER = 10**8


async def trim(backend, **periods):
    kept = dict.fromkeys([*Retention.model_fields, "commands"], FOR_EVER) | periods
    steps = 1
    while await backend.scripts.run("retention_trim", **kept):
        steps += 1
    return steps


async def kinds_of_keys(backend):
    keys = await backend.redis.keys(f"{backend.prefix}:*")
    return {key.split(":")[1] for key in keys}
