"""CPU devices on which a search may wait for Python code.

Waiting holds one of XLA's threads. On JAX's own client a search for each core would block all of JAX, and with it
any JAX code that they wait for. So they have clients of their own, which get a thread for each of their devices.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

SEATS = 16  # of a client. One device lets 32 calls be under way.
_vacant: dict[Any, list[int]] = {}
# For taking seats only: the garbage collector may end a search, and wait for it, on the thread that holds this.
_lock = threading.Lock()


@contextlib.contextmanager
def seats(count: int) -> Iterator[Any]:
    """The oldest device with room for `count` runs, whose programs are most likely compiled."""
    from jaxlib import xla_client  # not a stable interface, so only black boxes depend on it

    with _lock:
        device = next((device for device, vacant in _vacant.items() if len(vacant) >= count), None)
        if device is None:
            client: Any = xla_client.make_cpu_client(num_devices=2 * SEATS)
            device = client.local_devices()[0]
            _vacant[device] = list(range(SEATS))
        taken = [_vacant[device].pop() for _ in range(count)]
    try:
        yield device
    finally:
        _vacant[device].extend(taken)
