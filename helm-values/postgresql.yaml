# yaml-language-server: $schema=values.schema.json
#
# The hub's database and ours on PostgreSQL, as two databases. The hub's pod then has no volume, so
# our key must come from a Secret. Make it once, and never change `key` while servers run:
#
#   kubectl create secret generic fracspawner \
#     --from-literal=key="$(openssl rand -hex 32)" \
#     --from-literal=database-url=postgresql+psycopg://fracspawner:PASSWORD@HOST/fracspawner
#
# Tested: checked against the chart's schema. Installed once by hand, with chart 4.4.0 and
# PostgreSQL 15, where a slice and its charge outlived a restart of the hub.

hub:
  db:
    type: postgres
    # Set this, and `password`, in your own values.
    url: postgresql+psycopg2://jupyterhub@postgresql/jupyterhub
  extraEnv:
    FRACSPAWNER_SECRET:
      valueFrom:
        secretKeyRef: {name: fracspawner, key: key}
    FRACSPAWNER_DATABASE_URL:
      valueFrom:
        secretKeyRef: {name: fracspawner, key: database-url}
