"""Following one line that is longer than a node keeps."""

import sys

from tests.support.jobs import Gate, job, path_of, pod_of
from tests.support.logs import Following, cut
from tests.support.waiting import eventually
from workers.sandbox.agent.logs import FILE_BYTES

SIZE = FILE_BYTES * 21 // 100 * 10
TEXTS = {"numbers": f"''.join(map('%09d '.__mod__, range({SIZE // 10})))", "same": f"'x' * {SIZE}"}


def test_no_part_of_a_long_line_comes_twice(installation, client, cluster, worker, tmp_path):
    begin, end = Gate(tmp_path / "begin"), Gate(tmp_path / "end")

    def writer(text, ending, then):
        # In small steps, or the node could drop a file before it has served it.
        program = f"import time; t = {TEXTS[text]} + '{ending}'\n"
        program += "for n in range(0, len(t), 2**17): print(end=t[n : n + 2**17]); time.sleep(0.02)"
        return job(f'echo up; {begin.script}; {sys.executable} -c "{program}"; {then}')

    stories = [
        ("numbers", "\\n", "true"),
        ("same", "", "true"),
        ("numbers", "", end.script),  # Through a restart of the worker.
        ("numbers", "", "exec sleep 600"),  # Cancelled, so its end is in the saved tail.
    ]
    sent = client.submit_many([writer(*each) for each in stories])
    followers = [Following(client, each) for each in sent]
    for each in followers:
        each.until("up")
    # Repeating text cannot be matched up with the saved tail, so its pod must outlast its reader.
    pod = pod_of(cluster, sent[1])
    held = [*pod["metadata"]["finalizers"], "example.com/hold"]
    cluster.patch(path_of(pod), {"metadata": {"finalizers": held}})
    begin.open()
    for each in followers[2:]:
        eventually(lambda each=each: sum(map(len, each.texts)) > SIZE - 2**16)
    client.cancel(sent[3].id)
    logs = {n: followers[n].to_the_end() for n in (0, 1, 3)}
    assert worker.stop() == 0
    installation.start_worker(cluster)
    end.open()
    logs[2] = followers[2].to_the_end()

    numbers = "".join(f"{n:09} " for n in range(SIZE // 10))
    for n, (text, _, _) in enumerate(stories):
        # A saved tail that starts just where its reader had got to looks like one after a gap.
        pieces = [each for each in logs[n][1:] if each != cut(3)]
        shown, written = "".join(pieces), numbers if text == "numbers" else "x" * SIZE
        assert (n, len(shown), shown == written) == (n, SIZE, True)
