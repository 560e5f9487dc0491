"""The public shapes of hosts and roles, shared by the API and by `analyze`. Bytes allow for sampling."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from densewatch.views.shapes import ClusterRef

Scope = Literal["inside", "outside"]


class Seen(BaseModel):
    first_seen: datetime | None = Field(description="Null where the flows carry no time.")
    last_seen: datetime | None


class Port(BaseModel):
    proto: str
    port: int | None = Field(description="The server's. Null for none, and for all high ports as one.")
    title: str


class Member(BaseModel):
    address: str
    name: str | None = Field(description="From the inventory.")


class Host(Seen, Member):
    zone: str | None
    role: int = Field(description="-1 for none.")
    role_title: str | None
    flows: int = Field(description="A request and its reply count once.")
    bytes_sent: int
    bytes_received: int


class Service(Seen, Port):
    scope: Scope | None = Field(description="Where the servers are. Null for a service that it offers.")
    flows: int = Field(description="Those that were answered.")
    bytes: int
    peers: int
    role_share: float | None = Field(description="Of the hosts in its role, those that have it.")


class Conversation(Seen, Port):
    """All flows between the host and one peer on one service."""

    peer: str
    name: str | None
    home: bool = Field(description="Whether the peer has a profile too.")
    direction: Literal["out", "in"] = Field(description="Out: the host is the client.")
    flows: int
    answered: int
    bytes: int
    bytes_sent: int
    bytes_received: int
    period: float | None = Field(description="Seconds between visits, if they keep a steady beat and size.")
    users: int | None = Field(description="Home hosts that have tried this server's service. Null for `in`.")


class Conversations(BaseModel):
    top: list[Conversation] = Field(description="By bytes.")
    newest: list[Conversation] = Field(description="By `first_seen`.")
    total: int


class HostActivity(BaseModel):
    interval: float
    times: list[datetime] = Field(description="Where each interval starts. The last is still filling.")
    flows: list[int]
    bytes: list[int]
    usual_flows: list[float | None] = Field(description="The mean for that hour of the day on earlier days.")
    usual_bytes: list[float | None]


class HostProfile(Host):
    role_size: int
    peers: list[Member] = Field(description="The busiest others of its role.")
    services_used: list[Service]
    services_offered: list[Service]
    conversations: Conversations
    activity: HostActivity
    clusters: list[ClusterRef] = Field(description="Of the services that it uses or offers.")


class RoleService(Port):
    side: Literal["uses", "offers"]
    scope: Scope | None
    share: float = Field(description="Of the role's members, when roles were last found.")


class Role(BaseModel):
    id: int
    title: str = Field(description="Distinct in the topic. It is the name, if there is one.")
    label: str
    name: str | None = Field(description="What an operator called it.")
    size: int
    services: list[RoleService] = Field(description="Those that define it most come first.")
    members: list[Member] = Field(description="The busiest.")


class Link(BaseModel):
    source: int | None = Field(description="The clients' role: -1 for hosts with none, and null for outside.")
    target: int | None = Field(description="The servers' role, likewise.")
    flows: int
    bytes: int
    services: list[Port]


class RoleList(BaseModel):
    items: list[Role] = Field(description="Largest first.")
    unassigned: int = Field(description="Hosts with no role.")
    links: list[Link] = Field(description="Most flows first.")
