"""The format version, and the numbered migrations that lead to it."""

from psycopg import errors

from memoryd.schemas.errors import StoreError
from memoryd.store.postgres.connection import PostgresConnection, Session, first_line
from memoryd.store.sql import load_migrations, refuse_newer

MIGRATIONS = load_migrations(__package__)


async def migrate(where: str, session: Session, db: PostgresConnection) -> None:
    """Apply the missing migrations in one locked transaction, so that nodes can start together."""
    if await _version(where, db) == len(MIGRATIONS):
        return
    try:
        async with session.transaction():
            await db.run("upkeep.lock")
            await db.run("upkeep.start_format")
            version = await _version(where, db)
            for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
                await session.execute(script.encode())
                await db.run("upkeep.set_format", version=number)
    except errors.DuplicateTable as error:
        raise StoreError(f"{where} is another program's database: {first_line(error)}") from error
    except (errors.FeatureNotSupported, errors.UndefinedFile, errors.UndefinedObject) as error:
        raise StoreError(f"{where} needs pgvector 0.8 or later: {first_line(error)}") from error


async def _version(where: str, db: PostgresConnection) -> int:
    [table] = await db.run("upkeep.exists", name="memoryd_format")
    version = int((await db.run("upkeep.format"))[0]["version"]) if table["present"] else 0
    refuse_newer(where, version, len(MIGRATIONS))
    return version
