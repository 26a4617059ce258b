import pickle
import time

import pytest

import cudamem
from cudamem import CudaError, cudart, driver
from cudamem.runtime.api import error_for


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("code", "status", "hint"),
    [
        (2, "cudaErrorMemoryAllocation", "free memory"),
        (3, "cudaErrorInitializationError", "spawn"),
        (700, "cudaErrorIllegalAddress", "restart"),
        (712, "cudaErrorHostMemoryAlreadyRegistered", "pinned already"),
        (716, "cudaErrorMisalignedAddress", "context is lost"),
        (999, "cudaErrorUnknown", "cudamem doctor"),
    ],
)
def test_an_error_gives_the_call_the_status_and_a_hint(code, status, hint):
    error = pickle.loads(pickle.dumps(error_for("cudaThing(1)", code)))
    assert (error.call, error.status, error.sticky) == ("cudaThing(1)", status, code in (700, 716))
    assert all(part in str(error) for part in ("cudaThing(1)", status, hint))


@pytest.mark.gpu
def test_calls_return_only_their_values():
    pointer = cudart.cudaMalloc(256)
    assert cudamem.where(pointer).kind == "device"
    assert cudart.cudaFree(pointer) is None
    free, total = cudart.cudaMemGetInfo()
    assert 0 < free < total


@pytest.mark.gpu
def test_a_failed_call_raises_once():
    with pytest.raises(CudaError, match=r"cudaSetDevice\(999\) failed with cudaErrorInvalidDevice"):
        cudart.cudaSetDevice(999)
    assert cudart.cudaGetLastError() is None
    with pytest.raises(
        CudaError, match=r"cuDeviceGet\(999\) failed with CUDA_ERROR_INVALID_DEVICE"
    ):
        driver.cuDeviceGet(999)


@pytest.mark.gpu
def test_after_a_bad_address_every_call_says_to_restart():
    def crash():
        import numpy as np

        import cudamem

        kept = cudamem.pinned_empty(4)
        cudamem.Kernel("__global__ void f(int* p) { *p = 1; }", "f")(1, 1, (None,))
        for call in (cudamem.cudart.cudaDeviceSynchronize, lambda: cudamem.upload(np.ones(4))):
            try:
                call()
            except cudamem.CudaError as error:
                print(error.sticky, "restart" in error.hint)
        del kept

    assert cudamem.run_in_child(crash) == "True True\nTrue True\n"


@pytest.mark.gpu
def test_a_forked_child_is_told_to_spawn():
    def fork():
        import os

        import cudamem

        cudamem.upload([1.0])
        if os.fork() == 0:
            try:
                cudamem.upload([1.0] * 1000)
            except cudamem.CudaError as error:
                print(error.hint, flush=True)
            os._exit(0)
        os.wait()

    assert "spawn" in cudamem.run_in_child(fork)


def test_a_childs_failure_is_raised_with_its_output():
    def fail():
        print("""µ
first""")
        raise KeyError("then this")

    with pytest.raises(ChildProcessError, match=r"(?s)exit status 1.*µ\nfirst.*then this"):
        cudamem.run_in_child(fail)


def test_a_child_that_overruns_is_stopped():
    def sleep():
        import time

        time.sleep(60)

    start = time.monotonic()
    with pytest.raises(TimeoutError, match="sleep was stopped"):
        cudamem.run_in_child(sleep, timeout=0.2)
    assert time.monotonic() - start < 50


def test_a_lambda_cannot_go_to_a_child():
    with pytest.raises(TypeError, match="made with def"):
        cudamem.run_in_child(lambda: None)


def test_a_child_gets_its_arguments_as_data_and_its_descriptors(tmp_path):
    def read(descriptor, words):
        import os

        print(words, os.read(descriptor, 5))

    (tmp_path / "file").write_bytes(b"hello")
    words = "'); print('no\\"
    with (tmp_path / "file").open("rb") as file:
        output = cudamem.run_in_child(read, args=(file.fileno(), words), pass_fds=[file.fileno()])
    assert output == f"{words} b'hello'\n"
