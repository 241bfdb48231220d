"""Refuses private addresses, so that a list of URLs from the web cannot reach the user's own machine or network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult

from .download import Failure

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` passes these: protocol assignments (in older Pythons), and Azure's service for its own machines.
_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Tells whether an address is on the public internet. An IPv6 address that wraps an IPv4 one is judged by that."""
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and not any(address in block for block in _INTERNAL)
    carried = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
    return is_public(carried) if carried else address in _GLOBAL_UNICAST and address.is_global


def refuse_private(host: str) -> bool:
    """Raises Failure if `host` is an address that is not public. Returns whether it is an address, not a name."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    if not is_public(address):
        raise Failure("private_host", f"{address} is not a public address; --allow-private-hosts permits it")
    return True


class PublicResolver(ThreadedResolver):
    """Resolves host names, and refuses any that has a private address.

    The connector uses exactly the addresses checked here, so a second DNS answer cannot slip past.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        for result in results:
            refuse_private(result["host"])
        return results
