"""Reading and splitting on other threads, while the caller sums what came before."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from truefit.base.threads import thread_count
from truefit.tables.text.lines import Chunk

Result = TypeVar("Result")

_MOST_WORKERS = 8  # each holds a chunk, and one thread can read for no more


def read_ahead(chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
    if thread_count() == 1:
        yield from chunks
        return
    with ThreadPoolExecutor(1) as pool:
        waiting = deque(pool.submit(next, chunks, None) for _ in range(2))
        while chunk := waiting.popleft().result():
            waiting.append(pool.submit(next, chunks, None))
            yield chunk


def split_ahead(
    task: Callable[[Chunk], Callable[[], Result]], chunks: Iterable[Chunk]
) -> Iterator[tuple[Chunk, Result]]:
    """Each chunk in order, with what its task gives."""
    if not (workers := min(thread_count() - 1, _MOST_WORKERS)):
        yield from ((chunk, task(chunk)()) for chunk in chunks)
        return
    waiting: deque[tuple[Chunk, Future[Result]]] = deque()

    def first() -> tuple[Chunk, Result]:
        chunk, future = waiting.popleft()
        # Rather than wait, this thread takes over the last chunk if no worker has begun it.
        if waiting and not future.done() and waiting[-1][1].cancel():
            last, own = waiting.pop()[0], Future[Result]()
            own.set_result(task(last)())
            waiting.append((last, own))
        return chunk, future.result()

    with ThreadPoolExecutor(workers) as pool:
        for chunk in chunks:
            waiting.append((chunk, pool.submit(task(chunk))))
            if len(waiting) > workers + 2:
                yield first()
        while waiting:
            yield first()
