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
# As /etc/protocols, goflow2, Suricata and nfdump have them.
_OTHER_SPELLINGS = """
    ip=0 ipencap=4 IP-in-IP=4 BBN=10 ENCOM=14 DCN=19 XNS=22 Trnk1=23 Trnk2=24 ISO-4=29 NETBK=30 MFESP=31
    MEINP=32 Rte6=43 Frag6=44 MHRP=48 IPSEC-ESP=50 IPSEC-AH=51 Min-IPv4=55 MOBIL=55 ICMPv6=58 ICMP6=58
    NOHE6=59 OPTS6=60 HOST=61 any-host-internal-protocol=61 NET=63 any-local-network=63 SATNT=64 KLAN=65 FS=68
    any-distributed-file-system=68 SATM=69 IPCU=71 BSATM=76 WBEXP=79 SVMTP=82 TTP=84 NSIGP=85 OSPF=89 S-RPC=90
    OS=94 ETHIP=97 any-private-encryption-scheme=99 IPcmp=108 CpqPP=110 IPXIP=111 0hop=114
    any-0-hop-protocol=114 ISIS4=124 ISIS-over-IPv4=124 MHEAD=135 Mobility=135 UDP-L=136 MPLS=137 reserved=255
"""

PROTOCOL_NUMBERS = {
    **{name: number for number, name in enumerate(_KEYWORDS.split()) if name != "."},
    **{name: int(number) for name, number in (pair.split("=") for pair in _OTHER_SPELLINGS.split())},
}
ICMP, TCP, ICMPV6 = 1, 6, 58
WITH_PORTS = (TCP, 17, 33, 132, 136)  # and UDP, DCCP, SCTP, UDP-Lite
