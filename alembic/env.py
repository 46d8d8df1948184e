"""Runs the migrations inside the transaction that `store.migrate` has opened and locked."""

from alembic import context

from asktell_server.store.indexes import metadata
from asktell_server.store.migrate import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
    render_as_batch=True,
)
context.run_migrations()
