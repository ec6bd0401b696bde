"""Masking, splitting, resuming and keeping a tail, on plain values. Seeded."""

import random
import string
from base64 import b64encode

import pytest
from nacl.signing import SigningKey

from broker.cli.logs import as_text
from broker.errors import Refused
from broker.model.logs import Cursor, Overlap, Resumption, Tail
from broker.model.signing import public_key_of
from workers.logs.lines import MAX_LINE, LineSplitter, TailKeeper
from workers.secrets.masking import MAX_FILE_NEEDLES, Mask

SEEDS = range(30)


def stamped(lines):
    return b"".join(b"2030-01-01T00:00:00.%06dZ %s\n" % each for each in enumerate(lines))


def split(log, mask, rng):
    splitter, lines, place = LineSplitter(), [], 0
    while place < len(log):
        size = rng.choice([1, 7, 1000, MAX_LINE, 65536])
        lines += splitter.feed(log[place : place + size], mask)
        place += size
    return lines + splitter.finish(mask)


def letters(rng, size, alphabet=string.ascii_uppercase):
    return "".join(rng.choices(alphabet, k=size)).encode()


@pytest.mark.parametrize(
    ("value", "printed", "shown"),
    [
        (b"abc", b"abc", b"abc"),
        (b"abcd", b"xabcdx abcd", b"x***x ***"),
        (b" padded\r\n", b"[padded]", b"[***]"),
        (b"a.*b(", b"a.*b( axxb(", b"*** axxb("),
        (b"abab", b"ababab", b"***"),
        (b"\xff\x00\xfe\x01", b"<\xff\x00\xfe\x01>", b"<***>"),
        (b"first line\n}\nsecond line", b"a second line }", b"a *** }"),
        (b"[default]\nkey = 0123456789abcdef", b"using 0123456789abcdef", b"using ***"),
        (b'{"key":"0123456789abcdef"}', b"using 0123456789abcdef", b"using ***"),
        (b"nine-byte", b"Basic " + b64encode(b"nine-byte\n"), b"Basic ***Cg=="),
    ],
)
def test_what_is_masked(value, printed, shown):
    assert Mask([value]).apply([b"", printed]) == [b"", shown]


def test_a_huge_file_is_found_by_whole_lines_and_takes_nothing_from_variables():
    lines = [b"line number %d." % n for n in range(MAX_FILE_NEEDLES + 1)]
    mask = Mask([b"\n".join(lines), b"token"])
    shown = mask.apply([b"  " + lines[7], b"a token", b"", b"a " + lines[7]])
    assert shown == [b"***", b"a ***", b"", b"a " + lines[7]]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_of_a_value_shows_and_all_else_does(seed):
    """Values are in capitals and the rest is not, so any capital that shows is a leak."""
    rng = random.Random(seed)
    values = [letters(rng, rng.choice([4, 40, 5000, 9000, 45_000])) for _ in range(3)]
    # Two that overlap, and one with another inside it.
    shared = letters(rng, 6)
    pair = letters(rng, 8) + shared, shared + letters(rng, 8)
    values.append(b"=".join(letters(rng, 3000) for _ in range(15)))
    printed = [*values, pair[0] + pair[1][6:]]
    lines = [
        b"".join(
            letters(rng, rng.choice([0, 3, MAX_LINE - 20, MAX_LINE - 2]), "abc ")
            + rng.choice(printed)
            for _ in range(rng.randrange(5))
        )
        for _ in range(6)
    ]
    mask = Mask([*values, *pair])
    shown = split(stamped(lines), mask, rng)
    plain = b"".join(lines).translate(None, f"{string.ascii_uppercase}=".encode())
    assert "".join(text for _, text in shown).replace("*", "") == plain.decode()
    assert shown == split(stamped(lines), mask, rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_lines_are_the_same_however_the_bytes_come(seed):
    rng = random.Random(seed)
    sizes = [0, 1, 80, MAX_LINE // 4, MAX_LINE, MAX_LINE + 1, 3 * MAX_LINE]
    lines = [letters(rng, rng.choice(sizes), rng.choice(["a", "aé€😀\r"])) for _ in range(6)]
    log = stamped(lines)[: rng.choice([None, -1])]
    shown = split(log, Mask(), rng)
    assert shown == split(log, Mask(), rng)
    assert max(len(text.encode()) for _, text in shown) <= MAX_LINE
    assert [time for time, _ in shown] == sorted({time for time, _ in shown})
    for number, line in enumerate(lines):
        pieces = [text for time, text in shown if time % 10**9 // 1000 == number]
        assert "".join(pieces).encode() == line
        assert len(pieces) == 1 or (all(pieces) and len(line) > MAX_LINE)


def test_an_unfinished_line_waits():
    splitter, mask = LineSplitter(), Mask([b"secret"])
    assert splitter.feed(b"2030-01-01T01:00:00.5+01:00 sec", mask) == []
    assert splitter.feed(b"ret \xff\n", mask) == [(1893456000_500000000, "*** \ufffd")]
    assert splitter.finish(mask) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_resuming_loses_and_doubles_nothing_though_times_repeat_or_go_back(seed):
    rng = random.Random(seed)
    lines = [(10 + n // 3 + rng.randrange(3), str(n)) for n in range(40)]
    for read in range(len(lines) + 1):
        cursor = Cursor()
        cursor.advance(lines[:read])
        resumption, cut = Resumption(cursor), rng.randrange(40)
        assert [*resumption.unseen(lines[:cut]), *resumption.unseen(lines[cut:])] == lines[read:]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_line_whose_start_was_rotated_away_goes_on_where_it_was_left(seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["ab", "aé€😀\r"])
    line = "".join(rng.choices(alphabet, k=rng.randrange(3 * MAX_LINE, 6 * MAX_LINE)))
    pieces = split(stamped([line.encode()]), Mask(), rng)
    cursor = Cursor()
    for piece in (read := pieces[: rng.choice([2, 3, None])]):
        cursor.advance([piece])
    seen = sum(len(text) for _, text in read)
    lost = rng.choice([1, seen - MAX_LINE, seen - 300, len(line) - 9, len(line)])
    rotated = split(stamped([b"", line[lost:].encode(), b"next"]), Mask(), rng)[1:]

    overlap = Overlap(cursor)
    overlap.search(rotated)
    *rest, (_, last) = overlap.unseen(rotated)
    assert ("".join(text for _, text in rest), last) == (line[max(seen, lost) :], "next")


def test_a_short_line_that_comes_again_is_no_overlap():
    cursor = Cursor()
    cursor.advance([(1, "x" * MAX_LINE), (2, "x"), (3, "again")])
    overlap = Overlap(cursor)
    overlap.search([(9, "again")])
    assert not overlap.found


@pytest.mark.parametrize(
    ("ranks", "count", "width", "kept", "cut"),
    [
        (1, 1000, 10, 1000, False),
        (1, 1001, 10, 1000, True),
        (16, 100, 1016, 64, True),
        (64, 100, 1016, 16, True),
        (1024, 1000, 0, 128, True),
        (1024, 1, MAX_LINE, 1, True),
    ],
)
def test_a_tail_keeps_to_its_share(ranks, count, width, kept, cut):
    keeper = TailKeeper(ranks)
    for n in range(count):
        keeper.add([(n, "x" * width)])
    tail = keeper.tail()
    assert (len(tail.lines), tail.cut, tail.lines[-1][0]) == (kept, cut, count - 1)
    assert sum(len(text) for _, text in tail.lines) <= min(2**16, 2**20 // ranks)


def test_a_sealed_tail_opens_for_its_keys_whatever_the_name():
    tail, ada, eve = Tail([(1, "hello")], True), SigningKey.generate(), SigningKey.generate()
    stored = tail.stored(["ada"], [public_key_of(ada)])
    assert Tail.read(stored, "anyone", ada) == tail
    for key in (eve, None):
        with pytest.raises(Refused):
            Tail.read(stored, "ada", key)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b[K\ttext\r", "red\ttext"),
        ("\r10%\r20%", "20%"),
        ("\x1b]0;title\x07\x9b2J\u202e", r"\x9b2J\u202e"),
    ],
)
def test_control_codes_do_not_reach_the_terminal(line, shown):
    assert as_text(line) == shown
