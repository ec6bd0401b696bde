"""Progress bars, and logs that are longer than a tail."""

import pytest

from broker.model.logs import whole_log
from broker.terminal_text import as_shown
from tests.support.jobs import Gate, job
from tests.support.logs import numbers, texts
from workers.logs.bars import BarReducer
from workers.logs.lines import LineSplitter
from workers.logs.whole import LogKeeper
from workers.secrets.masking import Mask

MIDDLE = "--- The log is cut here: only its start and its end were saved."


def reduced(log):
    stamped = (
        b"2026-01-01T00:00:%02d.%03dZ %b\n" % (*divmod(n, 1000), line)
        for n, line in enumerate(log.encode().split(b"\n"))
    )
    data, splitter, reducer = b"".join(stamped), LineSplitter(), BarReducer()
    pieces = (splitter.feed(data[at : at + 5000], Mask()) for at in range(0, len(data), 5000))
    lines = [line for piece in pieces for line in reducer.reduce(piece)] + reducer.finish()
    return [as_shown(text) for _, text in lines]


@pytest.mark.parametrize("steps", [3, 1489, 1490, 20_000])
def test_a_bar_of_any_length_is_reduced_to_its_last_state(steps):
    bar = "".join(f"\r{n:6}/bar" for n in range(steps + 1))
    assert reduced(f"before\r\n{bar}\nafter") == ["before", f"{steps:6}/bar", "after"]


def test_an_inner_bar_leaves_a_line_for_each_step_of_the_outer():
    inner = "".join(f"\n\rbatch {n}\x1b[A" for n in range(500))
    assert reduced(f"\repoch 0{inner}\repoch 1{inner}\n\rdone") == ["epoch 0", "epoch 1", "done"]


def test_an_unfinished_bar_never_shows_part_of_a_secret():
    splitter, mask = LineSplitter(), Mask([b"hunter22"])
    splitter.feed(b"2026-01-01T00:00:00Z \r1 hunter22\r2 hunt", mask)
    assert (splitter.bar(mask), splitter.bar(Mask())) == ("1 ***", "2 hunt")


async def test_lines_that_were_rotated_away_leave_a_gap_in_the_whole_and_cut_the_tail():
    keeper = LogKeeper(1, 2**20)
    keeper.add([(1, "first")])
    keeper.skip()
    keeper.add([(9, "last")])
    assert (keeper.tail().lines, keeper.tail().cut) == ([(9, "last")], True)
    content = b"".join([page async for page in keeper.pages()])
    assert whole_log(content) == ([(1, "first"), (9, "last")], 1)


def test_a_log_is_kept_whole_and_of_a_longer_one_the_start_and_the_end(client):
    whole, long = client.submit_many([job("seq 30000"), job("seq -f %0200g 30000")])
    client.wait_many([whole.id, long.id], 60)
    assert texts(client, whole) == numbers(1, 30000)
    assert texts(client, whole, tail=2000) == numbers(28001, 30000)
    kept = texts(client, long)
    at = kept.index(MIDDLE)
    start, end = list(map(int, kept[:at])), list(map(int, kept[at + 1 :]))
    assert start + end == [*range(1, len(start) + 1), *range(30001 - len(end), 30001)]
    assert 4000 < len(start) < len(end) < 20000


def test_a_bar_moves_while_its_line_is_unfinished(client, tmp_path):
    gate = Gate(tmp_path / "gate")
    sent = client.submit(job(f"printf '\\r10%%\\r20%%'; {gate.script}; printf '\\r100%%\\n'"))
    lines = client.logs(sent.id, follow=True, bars=True)
    assert ((first := next(lines)).text, first.bar) == ("20%", True)
    gate.open()
    assert [as_shown(line.text) for line in lines if not line.bar] == ["100%"]
    client.wait(sent.id, 60)
    assert texts(client, sent) == ["100%"]
