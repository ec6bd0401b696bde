"""Writing GPU-hours into Redis."""

import json
from pathlib import Path

from workers.ledger import scripts

LIBRARY = Path(scripts.__file__).with_name("lua") / "lib"


async def record(backend, spans):
    """The real meter, told of a past that a test cannot wait for."""
    script = "\n".join((LIBRARY / f"{name}.lua").read_text() for name in ("prelude", "meter"))
    script += """
    for _, span in ipairs(input) do
      local job, placement = {owner = span[1]}, {accelerators = span[2] .. ':1', gpus = span[3]}
      meter(job, placement, 1, span[4])
      if span[5] ~= cjson.null then meter(job, placement, -1, span[5]) end
    end"""
    await backend.redis.eval(script, 0, backend.prefix, "", "", json.dumps(spans))
