"""The memory and utilization of each GPU, read from NVML at scrape time."""

from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from wlac.server.logs import log

_LABEL_NAMES = ("gpu", "uuid")


class GpuCollector:
    """Collects nothing until `start`. Values are for a whole device, including other processes."""

    def __init__(self) -> None:
        self._is_started = False

    def start(self) -> None:
        """Initialize NVML, or log a warning if it is unavailable."""
        if self._is_started:
            return
        try:
            import pynvml

            pynvml.nvmlInit()
        except Exception as error:  # ImportError, or that module's NVMLError
            log.warning("GPU metrics are off, since NVML is unavailable: %s", error)
        else:
            self._is_started = True

    def collect(self) -> list[Metric]:
        if not self._is_started:
            return []
        import pynvml

        used_memory = _create_gauge("memory_used_bytes", "Allocated memory of the GPU.")
        total_memory = _create_gauge("memory_total_bytes", "Total memory of the GPU.")
        utilization = _create_gauge("utilization_ratio", "Fraction of time in which a kernel ran.")
        device_count = 0
        with suppress(pynvml.NVMLError):
            device_count = pynvml.nvmlDeviceGetCount()
        for index in range(device_count):
            # A lost device has no values, MIG has no utilization, and unified memory has no size.
            with suppress(pynvml.NVMLError):
                device = pynvml.nvmlDeviceGetHandleByIndex(index)
                labels = str(index), pynvml.nvmlDeviceGetUUID(device)
                with suppress(pynvml.NVMLError):
                    memory = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
                    used_memory.add_metric(labels, memory.used)
                    total_memory.add_metric(labels, memory.total)
                utilization.add_metric(
                    labels, pynvml.nvmlDeviceGetUtilizationRates(device).gpu / 100
                )
        return [used_memory, total_memory, utilization]


def _create_gauge(name: str, description: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"wlac_gpu_{name}", description, labels=_LABEL_NAMES)
