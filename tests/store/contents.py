from sqlalchemy import MetaData, select

from fracspawner import settings
from fracspawner.store.database import connect, url_of


def contents(url):
    """Every row of every table, and whether each of its values is NULL."""
    engine = connect(url_of(settings.load({"service": {"database_url": url}})))
    found, schema = {}, MetaData()
    with engine.connect() as connection:
        schema.reflect(connection)
        for name, table in schema.tables.items():
            nulls = [column.is_(None).label(f"{column.name} is null") for column in table.columns]
            rows = connection.execute(select(table, *nulls)).mappings()
            found[name] = sorted(
                (dict(row) for row in rows), key=lambda row: repr(sorted(row.items()))
            )
    engine.dispose()
    return found
