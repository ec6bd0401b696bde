"""Reads all the files of a submission into specs, and collects every problem in them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from broker.errors import InvalidInput
from broker.jobfiles.dialect import translate
from broker.jobfiles.files import STDIN
from broker.jobfiles.formats import raw_jobs_in
from broker.jobfiles.overrides import Overrides
from broker.jobfiles.raw_jobs import RawJob
from broker.jobfiles.rows import Rows
from broker.jobfiles.step_keys import StepKeys
from broker.jobfiles.substitution import SweptPaths
from broker.jobfiles.validate import validate_job
from broker.model.batches import check_size
from broker.model.dependencies import NOTHING_TO_FAIL
from broker.model.job import JobSpec
from broker.model.matrix import count_combinations, expand
from broker.model.outline import Outline
from broker.model.problems import MAX_PROBLEMS, ParseError
from broker.model.uploads import local_path

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_COMMAND_LINE = "<command line>"
_MAX_INVALID_CHARACTERS = 256 * 1024
"""Finding what is wrong with a job is slow, so the search for more problems ends here."""
_STOPPED = "Stopped here, so there may be more problems."


def read_jobs(
    paths: Sequence[str],
    overrides: Overrides | None = None,
    *,
    rows: str | None = None,
    strict: bool = False,
    to_run: bool = False,
    check_after: bool = False,
    warn: Callable[[str], None] | None = None,
) -> Iterator[JobSpec]:
    """Each job in order. A path is a file, a folder or `-`; with none, the overrides are the job.

    `strict` refuses the fields that would be ignored, and `to_run` local paths that are
    missing. `check_after` looks for mistakes in `after` before a large sweep is expanded.
    `InvalidInput` comes last, with the problems of all files, so act on no job before.
    """
    table = None if rows is None else Rows(rows)
    reader = _JobFileReader(overrides or Overrides(), table, strict, to_run, check_after)
    try:
        yield from reader.jobs(paths)
        if warn and table:
            for warning in table.warnings():
                warn(warning.describe(_shown(table.path)))
    finally:
        if table:
            table.close()
    if warn:
        for why in dict.fromkeys(reader.ignored.values()):
            fields = [name for name, its in reader.ignored.items() if its == why]
            warn(_ignoring(", ".join(fields), why))


def _ignoring(fields: str, why: str) -> str:
    cause, _, remedy = why.partition(". ")
    return f"these fields are ignored, since {cause}: {fields}" + (remedy and f". {remedy}")


class _JobFileReader:
    def __init__(
        self, overrides: Overrides, rows: Rows | None, strict: bool, to_run: bool, check_after: bool
    ) -> None:
        self._overrides = overrides
        self._rows = rows
        self._strict = strict
        self._to_run = to_run
        self._check_after = check_after
        self._outline = Outline()
        self._reports = 0
        # Jobs that share an anchor share its mistakes, which are reported once.
        self._problems = dict.fromkeys(overrides.problems)
        self.ignored: dict[str, str] = {}

    def jobs(self, paths: Sequence[str]) -> Iterator[JobSpec]:
        if rows := self._rows:
            self._report(rows.path, rows.load())
            both = sorted(rows.columns & self._overrides.envs.keys())
            again = "is a column, and is given by --env or --env-file too"
            self._report(rows.path, (ParseError(None, again, (name,)) for name in both))
        for source, raw_job, spec in self._outline.read_ahead(self._valid(paths)):
            if not self._problems:
                yield from self._sweep(source, raw_job, spec)
        if self._problems:
            raise InvalidInput(list(self._problems))

    def _valid(self, paths: Sequence[str]) -> Iterator[tuple[tuple[str, RawJob, JobSpec], int]]:
        """Each spec to expand, with where it comes from, and its size."""
        rows = self._rows.count if self._rows else 1
        added = sum(len(name) + len(value) for name, value in self._overrides.envs.items())
        added += sum(map(len, self._rows.columns)) if self._rows else 0
        waiting: dict[str, None] = {}
        keys: defaultdict[str, StepKeys] = defaultdict(StepKeys)
        invalid_characters = 0
        for source, written in self._raw_jobs(paths):
            if invalid_characters > _MAX_INVALID_CHARACTERS:
                raise InvalidInput([*self._problems, _STOPPED])
            reports = self._reports
            for spec, raw_job in self._templates(source, written):
                if written.preview:
                    continue
                try:
                    self._outline.add(spec, count_combinations(spec) * rows)
                except InvalidInput as error:
                    raise InvalidInput([*self._problems, f"{_shown(source)}: {error}"]) from None
                if spec.after:
                    waiting[_shown(source)] = None
                keyed = keys[source].of(spec) if "key" in self._overrides.fields else spec
                yield (source, raw_job, keyed), written.size + added
            if self._reports > reports:
                if written.preview:
                    raise InvalidInput([*self._problems, _STOPPED])
                invalid_characters += written.size + added
        if self._check_after and not self._problems:
            try:
                self._outline.check_after()
            except InvalidInput as error:
                files = ", ".join(list(waiting)[:MAX_PROBLEMS])
                raise InvalidInput([f"{files}: {each}" for each in error.problems]) from None

    def _sweep(self, source: str, raw_job: RawJob, template: JobSpec) -> Iterator[JobSpec]:
        jobs = expand(template, self._rows)
        swept = [*template.matrix, *sorted(self._rows.columns if self._rows else ())]
        if swept and isinstance(raw_job.fields, dict):
            jobs = map(SweptPaths(raw_job.fields, swept).of, jobs)
        try:
            yield from _with_files_present(jobs) if self._to_run else jobs
        except InvalidInput as error:
            self._report(source, (_at(raw_job, problem) for problem in error.problems))

    def _raw_jobs(self, paths: Sequence[str]) -> Iterator[tuple[str, RawJob]]:
        if not paths:
            yield _COMMAND_LINE, RawJob({}, lambda _: 1)
        for file in (file for path in paths for file in self._files(path)):
            empty = True
            try:
                for found in raw_jobs_in(file):
                    empty = False
                    if isinstance(found, ParseError):
                        self._report(file, [found])
                    else:
                        yield file, found
                if empty:
                    raise ParseError(None, "holds no job")
            except ParseError as error:
                self._report(file, [error])

    def _files(self, path: str) -> list[str]:
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (to pathlib, "" is a folder)
            return [path]
        table = self._rows and Path(self._rows.path).resolve()
        try:
            files = [
                str(each)
                for each in sorted(Path(path).iterdir())
                if each.suffix.lower() in _SUFFIXES and not each.name.startswith(".")
                if not each.is_dir() and not (table and each.resolve() == table)
            ]
        except OSError as error:
            self._report(path, [ParseError(None, f"cannot be read: {error.strerror}")])
            return []
        if not files:
            self._report(
                path, [ParseError(None, f"holds no file that ends in {', '.join(_SUFFIXES)}")]
            )
        return files

    def _templates(self, source: str, written: RawJob) -> Iterator[tuple[JobSpec, RawJob]]:
        """The spec to expand and the raw job that it was made from, unless it has errors."""
        translated = translate(written)
        self._report(source, translated.errors)
        self.ignored |= translated.ignored
        if self._strict:
            for name, why in translated.ignored.items():
                cause = f"--strict refuses fields that are ignored since {why}"
                self._report(source, [_at(written, f"{name}: {cause}")])
        columns = self._rows.columns if self._rows else ()
        raw_job = self._overrides.apply(translated.raw_job, columns)
        for found in validate_job(raw_job, self._rows.longest.values if self._rows else None):
            if isinstance(found, ParseError):
                self._report(source, [found])
                continue
            try:
                self._check(found)
                if found.when == "failure" and not (found.after or written.preview):
                    raise InvalidInput(NOTHING_TO_FAIL)
            except InvalidInput as error:
                self._report(source, (_at(raw_job, problem) for problem in error.problems))
            else:
                yield found, raw_job

    def _check(self, spec: JobSpec) -> None:
        count_combinations(spec)
        if self._rows:
            for name, values in (("matrix", spec.matrix), ("params", spec.params)):
                if both := sorted(self._rows.columns & values.keys()):
                    raise InvalidInput(f"{name}.{both[0]}: is a column of {self._rows.path} too")
            longest = self._rows.longest
            try:
                check_size(next(expand(spec, [longest.values])).as_dict())
            except InvalidInput as error:
                self._report(self._rows.path, [ParseError(longest.line, str(error))])

    def _report(self, source: str, errors: Iterable[ParseError]) -> None:
        for error in errors:
            if source == _COMMAND_LINE:
                error.line = None
            self._reports += 1
            self._problems[error.describe(_shown(source))] = None
            if len(self._problems) > MAX_PROBLEMS:
                shown = list(self._problems)[:MAX_PROBLEMS]
                raise InvalidInput([*shown, f"Stopped after {MAX_PROBLEMS} problems."])


def _shown(source: str) -> str:
    return "<stdin>" if source == STDIN else source


def _with_files_present(jobs: Iterator[JobSpec]) -> Iterator[JobSpec]:
    """Archiving would find this out too, but could not name the line."""
    checked: object = (None, {})
    for job in jobs:
        if checked != (paths := (job.workdir, job.file_mounts)):
            checked = paths
            mounts = {f"file_mounts.{target}": each for target, each in job.file_mounts.items()}
            for field, source in ({"workdir": job.workdir} | mounts).items():
                path = local_path(source)
                if path and not os.path.lexists(os.path.expanduser(path)):  # noqa: PTH111
                    where = "" if path[0] in "/~" else " in the current folder"
                    raise InvalidInput(f"{field}: there is no {path!r}{where}")
        yield job


def _at(raw_job: RawJob, problem: str) -> ParseError:
    """A problem that starts with a field's name, on that field's line."""
    field = problem.partition(":")[0].partition("[")[0]
    return ParseError(raw_job.line_of(tuple(field.split("."))), problem)
