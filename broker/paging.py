"""Results that arrive a page at a time and are used one by one."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Paged(AsyncIterator[_T], Generic[_T]):
    """An async iterator over the items of pages.

    The blocking client takes whole `pages`, since each call between threads is slow.
    """

    def __init__(self, pages: AsyncGenerator[Sequence[_T], None]) -> None:
        self.pages = pages
        self._page: deque[_T] = deque()

    async def __anext__(self) -> _T:
        while not self._page:
            self._page.extend(await anext(self.pages))
        return self._page.popleft()

    async def aclose(self) -> None:
        await self.pages.aclose()
