"""What Alembic runs for each command, on the connection that `config` was given."""

from alembic import context

from fracspawner.store.migrations import VERSION_TABLE
from fracspawner.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
