"""Progress bars, which write each of their states over the one before."""

from collections.abc import Sequence

from broker.model.logs import Line
from workers.logs.lines import MAX_LINE

_CURSOR_UP = "\x1b[A"


class BarReducer:
    """Leaves of each bar only its last state. Other lines pass as they are."""

    def __init__(self) -> None:
        self._held: Line | None = None
        self._is_piece = False

    def reduce(self, lines: Sequence[Line]) -> list[Line]:
        reduced = []
        for time, text in lines:
            is_piece = "\r" in text and len(text.encode()) > MAX_LINE - 4
            if held := self._held:
                if self._is_piece and time == held[0] + 1:
                    text = held[1] + text
                elif not (self._is_nested(held) and (not text or text.startswith("\r"))):
                    reduced += self.finish()
                elif not text:
                    continue
            self._held, self._is_piece = None, is_piece
            if is_piece:
                self._held = time, "\r" + "\r".join(text.split("\r")[-2:])
            elif "\r" not in text:
                reduced.append((time, text))
            elif self._is_nested(line := (time, _last_state(text))):
                self._held = line
            else:
                reduced.append(line)
        return reduced

    def finish(self) -> list[Line]:
        held, self._held = self._held, None
        return [(held[0], _last_state(held[1]))] if held else []

    @staticmethod
    def _is_nested(line: Line) -> bool:
        """An inner bar ends each state by going up a line, and starts the next with a break."""
        return line[1].endswith(_CURSOR_UP)


def _last_state(text: str) -> str:
    if "\r" not in text.rstrip("\r"):
        return text
    return next((state for state in reversed(text.split("\r")) if state.strip()), "")
