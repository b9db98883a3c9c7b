"""What the compiler and the simulator know about a GPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    name: str
    sms: int
    shared_bytes: int  # that one block may have
    clock_ghz: float
    bytes_per_ns: float  # read bandwidth of device memory
    sm_bytes_per_ns: float  # the most that one SM takes in
    memory_latency_ns: float
    poll_ns: float  # a round trip to L2
    store_ns: float  # until a store is visible to other SMs
    signal_ns: float  # from an arrival on an mbarrier to its waiter running
    launch_ns: float
    error: float = 0.05  # the share by which simulated latencies typically differ from measured ones


H100 = Gpu(
    name="NVIDIA H100 80GB HBM3",
    sms=132,
    shared_bytes=227 * 1024,
    clock_ghz=1.98,
    bytes_per_ns=3170,
    sm_bytes_per_ns=90,
    memory_latency_ns=650,
    poll_ns=600,
    store_ns=500,
    signal_ns=60,
    launch_ns=5000,
)

PROFILES = {"h100": H100}
