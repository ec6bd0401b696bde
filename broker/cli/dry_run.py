"""`broker submit --dry-run`."""

import json
import sys
from collections.abc import Iterable, Iterator
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile

from broker.cli.output import json_line
from broker.jobfiles import as_yaml_item
from broker.model.job import JobSpec
from broker.submit.submission import check_submission

_IN_MEMORY_BYTES = 8 * 1024 * 1024
_FLOW = json.JSONEncoder(ensure_ascii=False)


def show_specs(specs: Iterable[JobSpec], as_json: bool) -> None:
    """Prints nothing unless all are valid, since the output may be piped into `submit`."""
    formatter = _SpecFormatter(as_json)
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:

        def spooled() -> Iterator[JobSpec]:
            for spec in specs:
                spool.write(formatter.format(spec).encode())
                yield spec

        check_submission(spooled())
        spool.seek(0)
        copyfileobj(spool, sys.stdout.buffer)


class _SpecFormatter:
    """Formats specs for printing. YAML is slow, so what a sweep shares is formatted once."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._common: object = None
        self._fields: dict[str, object] = {}
        self._yaml = ""

    def format(self, spec: JobSpec) -> str:
        if (common := vars(spec) | {"params": None}) != self._common:
            self._common, self._fields = common, spec.as_dict()
            self._fields.pop("params", None)
            self._yaml = "" if self._as_json else as_yaml_item(self._fields)
        job = self._fields | {"params": spec.params} if spec.params else self._fields
        if self._as_json:
            return json_line(job)
        if not spec.params:
            return self._yaml
        # JSON that is all printable is YAML too.
        params = _FLOW.encode(spec.params)
        if self._fields and params.isprintable():
            return f"{self._yaml}  params: {params}\n"
        return as_yaml_item(job)
