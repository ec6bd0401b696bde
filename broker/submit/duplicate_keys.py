"""Finds the keys that one submission uses twice."""

import sqlite3

from broker.errors import KeyConflict
from broker.model.batches import Batch


class DuplicateKeys:
    """A submission's keys, kept in SQLite, which moves to disk when they are many."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._database:
            self._database.close()

    def add(self, batch: Batch, digests: list[str]) -> None:
        rows = [
            (e.id, digest, e.key)
            for e, digest in zip(batch.entries, digests, strict=True)
            if digest
        ]
        if rows and not self._database:
            self._database = sqlite3.connect("")
            self._database.execute("CREATE TABLE jobs (id, digest, key)")
        if self._database:
            self._database.executemany("INSERT INTO jobs VALUES (?, ?, ?)", rows)

    def repeated(self) -> set[str]:
        """The ids of jobs that are there more than once. With two specs, that is an error."""
        query = (
            "SELECT id, key, min(digest) != max(digest) FROM jobs GROUP BY id HAVING count(*) > 1"
        )
        ids = set()
        for job_id, key, differ in self._database.execute(query) if self._database else ():
            if differ:
                raise KeyConflict(
                    f"KeyConflict: this submission gives the key {key!r} to different jobs with "
                    "the same params. Give each job a key or params of its own. Nothing was sent."
                )
            ids.add(job_id)
        return ids
