"""Threads that keep the model busy while recordings are decoded beside it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, chain, count, islice
from queue import SimpleQueue
from typing import Any, Self

import torch

from ..utils.processes import is_joined, map_shared

ACCELERATOR_BATCH = 32

_SETTING_THREADS = threading.Lock()


def _in_order[T, R](submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[tuple[T, R]]:
    """Yield each item with its result, with up to `ahead` more items in progress."""
    pending: deque[tuple[T, Future[R]]] = deque()
    for item in items:
        pending.append((item, submit(item)))
        while pending and (len(pending) > ahead or pending[0][1].done()):
            first, future = pending.popleft()
            yield first, future.result()
    yield from ((item, future.result()) for item, future in pending)


def _in_order_live[T, R](submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Yield the results as `_in_order` does, but wait for items in another thread, so that no result waits for one."""
    pending: SimpleQueue[Future[R] | BaseException | None] = SimpleQueue()
    room = threading.Semaphore(ahead)
    closed = threading.Event()

    def feed() -> None:
        try:
            for item in items:
                pending.put(submit(item))
                room.acquire()
                if closed.is_set():
                    return
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    threading.Thread(target=feed, daemon=True).start()  # a source that never ends must not keep Python from exiting
    try:
        while (future := pending.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
            room.release()
    finally:
        closed.set()
        room.release()


def _growing_groups[T](items: Iterable[T], largest: int) -> Iterator[list[T]]:
    """The first groups are small, so that a few long recordings are still read side by side."""
    items = iter(items)
    for number in count():
        if not (group := list(islice(items, min(1 + number // 2, largest)))):
            return
        yield group


class Workers:
    """Two pools of threads: readers decode recordings, and runners pass their windows through the model.

    On a CPU each core runs one batch at a time. The order of the windows alone decides which share a batch, so a call
    always gives the same result. An accelerator gets batches of whatever the readers have ready.

    Args:
        run: maps a batch of windows to one result for each.
        device: where the model is.
        batch_size: the most windows in a batch. The default is 1 on a CPU and 32 on an accelerator.
    """

    def __init__(
        self, run: Callable[[list[Any]], Sequence[Any]], device: torch.device, batch_size: int | None = None
    ) -> None:
        self._is_cpu = device.type == "cpu"
        with _SETTING_THREADS:
            runners = torch.get_num_threads() if self._is_cpu else 1
        self._run = run
        self._batch_size = batch_size or (1 if self._is_cpu else ACCELERATOR_BATCH)
        self._ahead = 2 * (runners if self._is_cpu else self._batch_size)
        self._runners = ThreadPoolExecutor(runners, initializer=_use_one_thread)
        # A model that gains from batches on a CPU is quick, and spare readers would only contend for Python's lock.
        readers = runners if self._is_cpu and self._batch_size > 1 else self._ahead
        self._readers = ThreadPoolExecutor(readers, initializer=_use_one_thread)
        self._waiting: deque[tuple[Any, Future[Any]]] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._runners.shutdown()  # a reader that is still at work stops at its next window

    def map_recordings[T, R](
        self, read: Callable[[T], R], sources: Iterable[T], shard: bool = False, live: bool = False
    ) -> Iterator[R]:
        """Call `read` on several sources at once, and yield its results in order.

        Args:
            shard: divide the sources among the launched processes, as in `map_shared`.
            live: the next source may be long in coming. The sources are then drawn in a background thread.
        """
        return self._map_groups(lambda group: [read(group[0])], sources, 1, shard, live)

    def map_groups[T, R](
        self, read: Callable[[list[T]], list[R]], sources: Iterable[T], shard: bool = False, live: bool = False
    ) -> Iterator[R]:
        """Do as `map_recordings`, but give `read` a list of sources, so that short ones can fill a CPU's batch."""
        return self._map_groups(read, sources, self._batch_size if self._is_cpu and not live else 1, shard, live)

    def map_windows[T](
        self, windows: Iterable[T], samples: Callable[[T], Any] = lambda x: x
    ) -> Iterator[tuple[T, Any]]:
        """Yield each window with the result for its `samples`, in order, holding only a few at a time."""
        if not self._is_cpu:
            return _in_order(lambda window: self._submit(samples(window)), windows, self._ahead)

        def submit(batch: Sequence[T]) -> Future[Sequence[Any]]:
            return self._runners.submit(self._infer, [samples(window) for window in batch])

        batches = _in_order(submit, batched(windows, self._batch_size, strict=False), self._ahead)
        return chain.from_iterable(zip(*batch, strict=True) for batch in batches)

    def _map_groups[T, R](
        self, read: Callable[[list[T]], list[R]], sources: Iterable[T], size: int, shard: bool, live: bool
    ) -> Iterator[R]:
        if shard and is_joined():
            listed: Any = sources if hasattr(sources, "__getitem__") else list(sources)
            return map_shared(
                lambda numbers: self._map_groups(read, (listed[n] for n in numbers), size, False, False), len(listed)
            )

        def submit(group: list[T]) -> Future[list[R]]:
            return self._readers.submit(read, group)

        groups = _growing_groups(sources, size)
        if live:
            return (result for results in _in_order_live(submit, groups, 4 * self._ahead) for result in results)
        ahead = max(4 * self._ahead // size, self._ahead)
        return (result for _, results in _in_order(submit, groups, ahead) for result in results)

    @torch.inference_mode()
    def _infer(self, windows: list[Any]) -> Sequence[Any]:
        return self._run(windows)

    def _submit(self, window: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            self._runners.submit(self._run_batch)
            self._waiting.append((window, future))
        return future

    def _run_batch(self) -> None:
        with self._lock:
            batch = [self._waiting.popleft() for _ in range(min(self._batch_size, len(self._waiting)))]
        if not batch:  # an earlier batch took this call's window
            return
        try:
            results = self._infer([window for window, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)


def _use_one_thread() -> None:
    """Limit PyTorch to one core in this thread only.

    `set_num_threads` also changes the number that every new thread starts with, so another thread puts that back.
    """
    with _SETTING_THREADS:
        usual = torch.get_num_threads()  # a thread's first call copies the process-wide number
        if usual > 1:
            torch.set_num_threads(1)
            restoring = threading.Thread(target=torch.set_num_threads, args=(usual,))
            restoring.start()
            restoring.join()
