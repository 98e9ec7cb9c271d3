"""CPU devices on which a search may wait for Python code.

Waiting holds one of XLA's threads. On JAX's own client a search for each core would block all of JAX, and with it
any JAX code that they wait for. So they have clients of their own, which get a thread for each of their devices.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

_SEATS = 16  # of a client. One device lets 32 calls be under way.
_vacant: list[Any] = []


@contextlib.contextmanager
def seat() -> Iterator[Any]:
    """The device that was vacated last, whose programs are most likely compiled."""
    from jaxlib import xla_client  # not a stable interface, so only black boxes depend on it

    try:
        device = _vacant.pop()
    except IndexError:
        client: Any = xla_client.make_cpu_client(num_devices=2 * _SEATS)
        device = client.local_devices()[0]
        _vacant.extend([device] * (_SEATS - 1))
    try:
        yield device
    finally:
        _vacant.append(device)
