"""The tables. Times are seconds since the epoch, money is micro-credits, and a rate is hourly."""

from fracspawner.store.tables.audit import Change, DoneRequest
from fracspawner.store.tables.base import Base, OfPerson, PersonRow
from fracspawner.store.tables.cards import HELD_CARDS, Alert, Card, takes_slices
from fracspawner.store.tables.courses import Course, Entry, EntryKind, Fund, Member, Payer, Role
from fracspawner.store.tables.deliveries import Delivery
from fracspawner.store.tables.labs import Lab, Seat
from fracspawner.store.tables.lti import PlatformCourse
from fracspawner.store.tables.quotas import PastQuota
from fracspawner.store.tables.reports import PastDepartment, PoolCost
from fracspawner.store.tables.servers import (
    LIVE,
    NOT_ENDED,
    PLACED,
    QUEUED,
    SERVING,
    Deadline,
    Lease,
    Server,
    ServerState,
    Ticket,
)
from fracspawner.store.tables.teams import Team

__all__ = [
    "HELD_CARDS",
    "LIVE",
    "NOT_ENDED",
    "PLACED",
    "QUEUED",
    "SERVING",
    "Alert",
    "Base",
    "Card",
    "Change",
    "Course",
    "Deadline",
    "Delivery",
    "DoneRequest",
    "Entry",
    "EntryKind",
    "Fund",
    "Lab",
    "Lease",
    "Member",
    "OfPerson",
    "PastDepartment",
    "PastQuota",
    "Payer",
    "PersonRow",
    "PlatformCourse",
    "PoolCost",
    "Role",
    "Seat",
    "Server",
    "ServerState",
    "Team",
    "Ticket",
    "takes_slices",
]
