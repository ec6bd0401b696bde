"""What the tests of logs say about a log, in the sandbox and under a real kubelet."""

import threading

from tests.support.waiting import eventually


def texts(client, job, **options):
    """A notice starts with `---`, as on the command line."""
    return [_shown(line) for line in client.logs(job.id, **options)]


def once_it_says(client, job, text, **options):
    return eventually(lambda: text in (said := texts(client, job, **options)) and said)


class Following:
    """Follows a log in the background."""

    def __init__(self, client, job, **options):
        self.lines, self._error = [], None
        source = client.logs(job.id, follow=True, **options)
        self._thread = threading.Thread(target=self._read, args=(source,), daemon=True)
        self._thread.start()

    @property
    def texts(self):
        """Without the notices that it is trying again."""
        return [_shown(line) for line in self.lines if "Trying again" not in line.text]

    def until(self, text):
        eventually(lambda: self._error or text in self.texts)
        assert not self._error

    def to_the_end(self):
        self._thread.join(60)
        assert not self._thread.is_alive(), self.texts[-5:]
        assert not self._error
        return self.texts

    def _read(self, source):
        try:
            for line in source:
                self.lines.append(line)
        except Exception as error:
            self._error = error


def numbers(first, last):
    return [str(each) for each in range(first, last + 1)]


def cut(count):
    return f"--- The log is cut here: only its last {count:,} lines were saved."


def _shown(line):
    return f"--- {line.text}" if line.notice else line.text
