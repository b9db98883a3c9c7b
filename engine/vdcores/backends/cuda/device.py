"""Asking about the GPU. Nothing here needs CuPy to be installed."""

from dataclasses import replace

from vdcores.errors import InputError
from vdcores.gpus import H100, Gpu

COMPUTE_CAPABILITY = "90"


def obstacle(device: int) -> str | None:
    """Why the engine cannot run here, if it cannot. A wrong device number is the caller's mistake."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed (install this package's cuda13 or cuda12 extra)"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"no NVIDIA GPU was found ({error})"
    if not 0 <= device < count:
        raise InputError(f"there is no GPU {device}: this machine has GPUs 0 to {count - 1}")
    capability = cupy.cuda.Device(device).compute_capability
    if capability != COMPUTE_CAPABILITY:
        return f"GPU {device} is sm_{capability}, and the engine needs Hopper (sm_{COMPUTE_CAPABILITY})"
    return None


def describe(device: int) -> Gpu:
    """The device's own sizes, which are all that the compiler reads."""
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(device)
    sms, shared_bytes = facts["multiProcessorCount"], facts["sharedMemPerBlockOptin"]
    return replace(H100, name=facts["name"].decode(), sms=sms, shared_bytes=shared_bytes)


def is_shared(device: int) -> bool | None:
    """Whether a process besides this one has a context on the GPU; None if the driver does not say."""
    import cupy
    import pynvml

    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(cupy.cuda.Device(device).pci_bus_id)
        return len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle)) > 1
    except pynvml.NVMLError:
        return None
