"""What well-known ports are used for. Every other port is judged by behaviour alone."""

import numpy as np

from densewatch.flows.features import FIRST_EPHEMERAL_PORT
from densewatch.hosts.conversation import Fact
from densewatch.jit import portable

_PORTS = {
    # DNS, the web, time, mail, push channels, and calls.
    Fact.EVERYDAY: (25, 53, 80, 123, 443, 465, 587, 853, 993, 995, 3478, 5222, 5223, 5228, 8080, 8443, 19302),
    Fact.TIMED_BY_DESIGN: (110, 123, 143, 993, 995, 3478, 19302),  # time, mail polls, calls' keep-alives
    Fact.DNS: (53,),
    # FTP, Kerberos, mail, LDAP and RADIUS, besides the two below.
    Fact.LOGIN: (21, 88, 110, 143, 389, 465, 587, 636, 993, 995, 1812),
    # SSH, Telnet, Windows RPC and file sharing, remote desktops, and WinRM.
    Fact.REMOTE_ADMIN: (22, 23, 135, 139, 445, 2222, 2323, 3389, 5900, 5985, 5986),
    # SQL Server, Oracle, MySQL, PostgreSQL, Redis, Elasticsearch and MongoDB.
    Fact.DATABASE: (1433, 1521, 3306, 5432, 6379, 9200, 27017),
}

PORT_FACTS = np.zeros(1 << 16, np.int32)
for _fact, _ports in _PORTS.items():
    PORT_FACTS[list(_ports)] |= int(_fact | Fact.LOGIN * (_fact in Fact.REMOTE_ADMIN | Fact.DATABASE))


@portable
def kind_of(service: int) -> int:
    """All ephemeral ports count as one service."""
    return service & ~0xFFFF | min(service & 0xFFFF, FIRST_EPHEMERAL_PORT)
