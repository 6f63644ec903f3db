"""The sockets that wait for traffic in a process's network namespace, from /proc/PID/net."""

import ipaddress
import struct
from dataclasses import dataclass

# TCP's LISTEN; UDP shows a socket that is bound and not connected as CLOSE.
_WAITING = {"tcp": "0A", "udp": "07"}


@dataclass(frozen=True)
class Socket:
    protocol: str
    port: int
    on_loopback: bool


def listening(process):
    for table in ("tcp", "tcp6", "udp", "udp6"):
        path, protocol = process / "net" / table, table.removesuffix("6")
        for row in path.read_text().splitlines()[1:] if path.exists() else ():
            _, local, _, state, *_ = row.split()
            address, port = local.split(":")
            if state == _WAITING[protocol]:
                yield Socket(protocol, int(port, 16), _is_loopback(address))


def _is_loopback(hexadecimal):
    """The kernel prints an address as 32-bit words in the machine's byte order."""
    words = [int(hexadecimal[start : start + 8], 16) for start in range(0, len(hexadecimal), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
