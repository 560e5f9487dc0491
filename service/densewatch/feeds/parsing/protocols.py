"""Names of IP protocols. Case and punctuation do not count when they are looked up."""

# IANA's keywords in order from 0. A dot stands for a number that has none.
_KEYWORDS = """
    HOPOPT ICMP IGMP GGP IPv4 ST TCP CBT EGP IGP BBN-RCC-MON NVP-II PUP ARGUS EMCON XNET CHAOS UDP MUX
    DCN-MEAS HMP PRM XNS-IDP TRUNK-1 TRUNK-2 LEAF-1 LEAF-2 RDP IRTP ISO-TP4 NETBLT MFE-NSP MERIT-INP DCCP 3PC
    IDPR XTP DDP IDPR-CMTP TP++ IL IPv6 SDRP IPv6-Route IPv6-Frag IDRP RSVP GRE DSR BNA ESP AH I-NLSP SWIPE
    NARP MOBILE TLSP SKIP IPv6-ICMP IPv6-NoNxt IPv6-Opts . CFTP . SAT-EXPAK KRYPTOLAN RVD IPPC . SAT-MON VISA
    IPCV CPNX CPHB WSN PVP BR-SAT-MON SUN-ND WB-MON WB-EXPAK ISO-IP VMTP SECURE-VMTP VINES IPTM NSFNET-IGP DGP
    TCF EIGRP OSPFIGP Sprite-RPC LARP MTP AX.25 IPIP MICP SCC-SP ETHERIP ENCAP . GMTP IFMP PNNI PIM ARIS SCPS
    QNX A/N IPComp SNP Compaq-Peer IPX-in-IP VRRP PGM . L2TP DDX IATP STP SRP UTI SMP SM PTP ISIS FIRE CRTP
    CRUDP SSCOPMCE IPLT SPS PIPE SCTP FC RSVP-E2E-IGNORE Mobility-Header UDPLite MPLS-in-IP manet HIP Shim6
    WESP ROHC Ethernet AGGFRAG NSH
"""
_OTHER_SPELLINGS = {
    0: "ip",
    4: "ipencap",
    43: "rte6",
    44: "frag6",
    48: "mhrp",
    50: "ipsec-esp",
    51: "ipsec-ah",
    55: "min-ipv4 mobil",
    58: "icmpv6 icmp6",
    59: "nohe6",
    60: "opts6",
    84: "ttp",
    89: "ospf",
    124: "isis-over-ipv4",
    137: "mpls",
}

UNNAMED = -1  # the producer knew the protocol by no name, and left its number out
PROTOCOL_NUMBERS = {
    **{name: number for number, name in enumerate(_KEYWORDS.split()) if name != "."},
    **{name: number for number, names in _OTHER_SPELLINGS.items() for name in names.split()},
    **dict.fromkeys(("unknown", "unknown_transport", "unassigned", "experimental"), UNNAMED),
    "reserved": 255,
}
ICMP, TCP, ICMPV6 = 1, 6, 58
WITH_PORTS = (TCP, 17, 33, 132, 136)  # and UDP, DCCP, SCTP, UDP-Lite
