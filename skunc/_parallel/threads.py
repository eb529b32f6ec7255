"""Limit the threads of BLAS and OpenMP, some of which the whole process shares.

Fits may overlap in threads. Saving and restoring would then leave one fit's setting
behind, so the first to arrive saves, and the last to leave restores.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import filterfalse

from threadpoolctl import LibController, ThreadpoolController

_LOCK = threading.RLock()
_limits: list[int] = []
_usual_threads: dict[str, int] = {}


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Scan for thread pools, which is slow, and needed again only after an import."""
    return ThreadpoolController()


def _is_per_thread(pool: LibController) -> bool:
    layer = getattr(pool, "threading_layer", None)
    return "openmp" in (pool.user_api, layer) or pool.internal_api == "mkl"


def _apply_shared_limits(pools: ThreadpoolController) -> None:
    # Leaving a limiter, even an empty one, lets other threads set OpenBLAS again.
    with pools.select(prefix=[]).limit():
        for pool in filterfalse(_is_per_thread, pools.lib_controllers):
            threads = pool.num_threads
            wanted = min([_usual_threads.get(pool.filepath, threads), *_limits])
            if wanted != threads:
                _usual_threads.setdefault(pool.filepath, threads)
                pool.set_num_threads(wanted)
    if not _limits:
        _usual_threads.clear()


@contextmanager
def limit_threads(limit: int, openmp: bool = False) -> Iterator[None]:
    """Cap BLAS's threads, and OpenMP's if asked. A lower cap that is set stays.

    On one thread, BLAS rounds alike on any number of cores.
    """
    pools = _thread_pools(len(sys.modules))
    own = {
        pool.prefix: min(limit, pool.num_threads)
        for pool in pools.lib_controllers
        if _is_per_thread(pool) and (openmp or pool.user_api == "blas")
    }
    try:
        with _LOCK:
            _limits.append(limit)
            _apply_shared_limits(pools)
        with pools.select(prefix=list(own)).limit(limits=own):
            yield
    finally:
        with _LOCK:
            _limits.remove(limit)
            _apply_shared_limits(_thread_pools(len(sys.modules)))
