import pickle
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import cudamem
from cudamem import MiB, share


def lends(test):
    return pytest.mark.gpu(pytest.mark.needs("ipc")(test))


def test_a_host_array_is_refused():
    with pytest.raises(TypeError, match="shared_memory"):
        share(np.zeros(3))


@lends
def test_a_receiver_sees_any_view_in_the_middle_of_a_block_and_can_write(cp, rng, pool, no_leaks):
    def receive(tickets, expected):
        import numpy as np

        from cudamem import where

        views = [ticket.open() for ticket in tickets]
        assert all(map(np.array_equal, (view.get() for view in views), expected))
        last, address = views[0][-1], views[0].data.ptr
        del views  # The mapping must last as long as any view, and no longer.
        last.fill(-1)
        del last
        assert where(address).kind == "pageable"

    values = rng.integers(0, 99, (6, 10), dtype=np.int32)
    cp.empty(MiB)
    before, array = cp.zeros(1000), cp.zeros(values.shape, np.int32)
    given = cp.asarray(values)
    indices = [..., np.s_[1:, ::3], np.s_[::-2, ::-1], np.s_[2, 3, ...], np.s_[:0]]
    with cp.cuda.Stream(non_blocking=True):
        cp.cuda.Device().synchronize()
        cudamem.delay(0.05)
        array[...] = given
        tickets = [share(array[index]) for index in indices]
        assert cp.cuda.get_current_stream().done
    cudamem.run_in_child(receive, args=(tickets, [values[index] for index in indices]))
    assert (array[-1].tolist(), before.get().any()) == ([-1] * 10, False)
    for ticket in tickets:
        ticket.close()
    del before, array, given
    assert pool.used_bytes() == 0


@lends
def test_the_loan_holds_the_array_until_it_is_closed(cp, no_leaks):
    with share(cp.asarray(np.arange(3))) as ticket:
        sent = pickle.loads(pickle.dumps(ticket))
        cp.zeros(3, int)
        assert sent.open().tolist() == [0, 1, 2]
    ticket.close()
    with pytest.raises(ValueError, match="has closed"):
        sent.open()


@lends
def test_a_ticket_whose_owner_was_killed_says_so(tmp_path):
    def lend_and_die(path, how):
        import os
        import pickle

        import cupy as cp

        from cudamem import share

        path.write_bytes(pickle.dumps(share(cp.zeros(3))))
        os.kill(os.getpid(), how)

    with suppress(ChildProcessError):
        cudamem.run_in_child(lend_and_die, args=(tmp_path / "ticket", signal.SIGKILL))
    ticket = pickle.loads((tmp_path / "ticket").read_bytes())
    with pytest.raises(cudamem.CudaError, match="was killed"):
        ticket.open()
    Path(ticket._marker).unlink()


@lends
@pytest.mark.needs("virtual-memory")
@pytest.mark.needs("memory-pools")
def test_memory_without_a_handle_is_refused_with_the_way_that_works(cp):
    grown = cudamem.GrowableArray("i4")
    grown.append([1])
    with cp.cuda.using_allocator(cp.cuda.malloc_async):
        ordered = cp.zeros(1, "i4")
    refused = {
        "managed": cudamem.managed_empty(1, "i4"),
        "cudaMemPoolExportPointer": ordered,
        "cuMemExportToShareableHandle": grown.array,
    }
    for words, array in refused.items():
        with pytest.raises(ValueError, match=words):
            share(array)
        with cp.cuda.using_allocator(None), share(cp.asarray(array).copy()) as ticket:
            assert ticket.shape == (1,)
