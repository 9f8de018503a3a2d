"""Objects with cached properties can be shared among threads."""

import gc

import numpy as np

from distsel.stats.column import Column


def test_a_first_use_makes_no_dict_for_another_thread_to_make_too():
    """The collector runs at allocations, and its finalisers let other threads in."""
    columns = [Column(np.ones(3), np.ones(3, bool)) for _ in range(1000)]
    spare_dicts = [{} for _ in range(200)]
    gc.disable()
    try:
        before = gc.get_count()[0]
        assert all(column.n_valid == 3 for column in columns)
        assert gc.get_count()[0] - before < len(spare_dicts)
    finally:
        gc.enable()
