"""Reaching a scheduler by its address."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from distributed import Client, Security, rpc

from truefit.base.errors import Error


@contextmanager
def connect(address: str, *, seconds: float = 3.0) -> Iterator[Client]:
    """A client, if the scheduler answers within `seconds` and soon has a worker."""
    try:
        with ThreadPoolExecutor(1) as thread:  # this one may be running an event loop already
            thread.submit(asyncio.run, _greet(address, seconds)).result()
        client = Client(address, set_as_default=False)
    except Exception as error:  # what answers may not be Dask, and can fail in any way
        cause = "" if isinstance(error, OSError) else str(error).partition("\n")[0][:200]
        raise Error(
            f"Cannot reach a Dask scheduler at {address!r}{cause and ': '}{cause}. "
            "Start one with 'dask scheduler', and give the address that it prints."
        ) from None
    with client:
        try:
            # Workers that were started a moment ago take a while to arrive.
            client.wait_for_workers(1, timeout=3 * seconds)
        except TimeoutError:
            raise Error(
                f"The Dask scheduler at {address!r} has no workers. "
                f"Start some with 'dask worker {address}'."
            ) from None
        yield client


async def _greet(address: str, seconds: float) -> None:
    """A client's own timeout leaves out the handshake, so a silent port would hold it for ever."""
    security = Security().get_connection_args("client")
    async with rpc(address, timeout=seconds, connection_args=security) as remote:
        identity = await asyncio.wait_for(remote.identity(), seconds)
    if "workers" not in identity:
        raise ValueError(f"a {identity.get('type')} is there")
