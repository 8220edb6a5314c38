"""Every table of a store, on one connection."""

from memoryd.store.accesses import Accesses
from memoryd.store.derived import Derived
from memoryd.store.distillations import Distillations
from memoryd.store.edits import Edits
from memoryd.store.forgetting import Forgetting
from memoryd.store.marks import Marks
from memoryd.store.memories import Memories
from memoryd.store.passages import Passages
from memoryd.store.projects import Projects
from memoryd.store.sessions import Sessions
from memoryd.store.shown import ShownMemories
from memoryd.store.spend import Spend
from memoryd.store.sql import Connection
from memoryd.store.tokens import Tokens
from memoryd.store.transfer import Transfer
from memoryd.store.turns import Turns
from memoryd.store.workers import Workers


class Tables:
    def __init__(self, connection: Connection) -> None:
        self.projects = Projects(connection)
        self.sessions = Sessions(connection)
        self.marks = Marks(connection)
        self.passages = Passages(connection)
        self.turns = Turns(connection, self.passages)
        self.memories = Memories(connection, self.passages)
        self.distillations = Distillations(connection, self.passages)
        self.forgetting = Forgetting(connection, self.passages)
        self.derived = Derived(connection, self.passages)
        self.accesses = Accesses(connection)
        self.shown = ShownMemories(connection)
        self.edits = Edits(connection)
        self.spend = Spend(connection)
        self.tokens = Tokens(connection)
        self.transfer = Transfer(connection, self.passages)
        self.workers = Workers(connection)
