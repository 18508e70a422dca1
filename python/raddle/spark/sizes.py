"""How large an executor's container is, by the sums of Spark on YARN."""

import re

from raddle.base.errors import InputError
from raddle.model.resources import Resources
from raddle.spark.conf import Conf

_SMALLEST_HEAP_MIB = 450  # Spark's executors refuse to start with less.
_RADDLES_OWN_MIB = 128  # Beside a driver in the cluster: its supervisor and its allocator.
_CUSTOM_AMOUNT = re.compile(r"spark\.(yarn\.)?executor\.resource\.(.+)\.amount")
_SPARKS_KINDS = {"gpu": "gpus", "fpga": "fpgas"}


def heap_mib(conf: Conf) -> int:
    """The executor's Java heap."""
    heap = conf.mebibytes("spark.executor.memory")
    if heap is not None and heap < _SMALLEST_HEAP_MIB:
        raise InputError(f"spark.executor.memory must be at least {_SMALLEST_HEAP_MIB}m; got {heap}m")
    return heap or 1024


def container_size(conf: Conf) -> Resources:
    """Cores; heap, overhead, Python's and off-heap memory; and what YARN hands out of other kinds."""
    heap = heap_mib(conf)
    amounts = {
        "cores": conf.count("spark.executor.cores", least=1) or 1,
        "memory": heap + _overhead_mib(conf, heap) + _extra_mib(conf),
    }
    for name in conf.values:
        if match := _CUSTOM_AMOUNT.fullmatch(name):
            is_yarns, kind = match.groups()
            if is_yarns or kind in _SPARKS_KINDS:  # Other kinds are known only to a discovery script.
                amounts[_SPARKS_KINDS.get(kind, kind)] = conf.count(name) or 0
    return Resources.from_amounts(amounts)


def driver_size(conf: Conf) -> Resources:
    """The driver's container in cluster mode."""
    heap = conf.mebibytes("spark.driver.memory") or 1024
    overhead = conf.mebibytes("spark.driver.memoryOverhead", "spark.yarn.driver.memoryOverhead")
    if overhead is None:
        least = conf.mebibytes("spark.driver.minMemoryOverhead") or 384
        overhead = max(int(heap * (conf.ratio("spark.driver.memoryOverheadFactor") or 0.1)), least)
    cores = conf.count("spark.driver.cores", least=1) or 1
    return Resources.from_amounts({"cores": cores, "memory": heap + overhead + _RADDLES_OWN_MIB})


def settings_to_fill(size: Resources, conf: Conf) -> dict[str, str]:
    """The settings under which `container_size` is `size`, with the heap as large as the overhead allows."""
    if not isinstance(size, Resources) or not size.cores:
        raise InputError(f'size must be such as Resources(cores=4, memory="8g"); got {size!r:.80}')
    room = size.memory_mib - _extra_mib(conf)
    heap = room - _overhead_mib(conf, int(room / (1 + _overhead_factor(conf))))
    if heap < _SMALLEST_HEAP_MIB:
        least = size.memory_mib - heap + _SMALLEST_HEAP_MIB
        raise InputError(f"size needs at least {least} MiB for an executor's heap and overhead; got {size}")
    others = {kind: amount for kind, amount in size.items() if kind not in ("cores", "memory")}
    return {
        "spark.executor.cores": str(size.cores),
        "spark.executor.memory": f"{heap}m",
        "spark.executor.memoryOverhead": f"{room - heap}m",
    } | {f"spark.yarn.executor.resource.{kind}.amount": str(amount) for kind, amount in others.items()}


def _overhead_mib(conf: Conf, heap: int) -> int:
    given = conf.mebibytes("spark.executor.memoryOverhead", "spark.yarn.executor.memoryOverhead")
    if given is not None:
        return given
    least = conf.mebibytes("spark.executor.minMemoryOverhead")
    return max(int(heap * _overhead_factor(conf)), 384 if least is None else least)


def _overhead_factor(conf: Conf) -> float:
    factor = conf.ratio("spark.executor.memoryOverheadFactor", "spark.yarn.executor.memoryOverheadFactor")
    return 0.1 if factor is None else factor


def _extra_mib(conf: Conf) -> int:
    python = conf.mebibytes("spark.executor.pyspark.memory") or 0
    if not conf.flag("spark.memory.offHeap.enabled"):
        return python
    return python + (conf.mebibytes("spark.memory.offHeap.size", unit="b") or 0)
