"""Every table of a store, on one connection."""

from memoryd.store.sql import Connection
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.briefing import Briefing
from memoryd.store.tables.changes import Changes
from memoryd.store.tables.deliveries import Deliveries
from memoryd.store.tables.derived import Derived
from memoryd.store.tables.distillations import Distillations
from memoryd.store.tables.forgetting import Forgetting
from memoryd.store.tables.gateway import Edits, Marks
from memoryd.store.tables.handoffs import Handoffs
from memoryd.store.tables.identities import Identities
from memoryd.store.tables.judging import Judging
from memoryd.store.tables.memories import Memories
from memoryd.store.tables.notes import Notes
from memoryd.store.tables.parcels import Parcels
from memoryd.store.tables.passages import Passages
from memoryd.store.tables.projects import Projects
from memoryd.store.tables.rules import Rules
from memoryd.store.tables.secrets import Secrets
from memoryd.store.tables.sessions import Sessions
from memoryd.store.tables.sync import Sync
from memoryd.store.tables.tokens import Tokens
from memoryd.store.tables.tombstones import Tombstones
from memoryd.store.tables.transfer import Transfer
from memoryd.store.tables.turns import Turns
from memoryd.store.tables.usage import Accesses, GivenLines
from memoryd.store.tables.workers import Spend, Workers


class Tables:
    def __init__(self, connection: Connection) -> None:
        self.projects = Projects(connection)
        self.sessions = Sessions(connection)
        self.marks = Marks(connection)
        self.passages = Passages(connection)
        self.deliveries = Deliveries(connection)
        self.turns = Turns(connection, self.passages)
        self.memories = Memories(connection, self.passages)
        self.distillations = Distillations(connection, self.passages)
        self.forgetting = Forgetting(connection, self.passages)
        self.secrets = Secrets(connection, self.passages)
        self.bans = Bans(connection)
        self.tombstones = Tombstones(connection)
        self.derived = Derived(connection, self.passages)
        self.briefing = Briefing(connection)
        self.notes = Notes(connection)
        self.changes = Changes(connection)
        self.rules = Rules(connection, self.passages)
        self.accesses = Accesses(connection)
        self.given = GivenLines(connection)
        self.handoffs = Handoffs(connection)
        self.judging = Judging(connection)
        self.edits = Edits(connection)
        self.spend = Spend(connection)
        self.tokens = Tokens(connection)
        self.transfer = Transfer(connection, self.passages)
        self.identities = Identities(connection)
        self.parcels = Parcels(connection)
        self.sync = Sync(connection)
        self.workers = Workers(connection)
