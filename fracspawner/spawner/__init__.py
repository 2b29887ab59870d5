"""The hub's side: it shows the form, asks the service for a lease, applies it and releases it."""

from fracspawner.errors import require_hub_python

# Both `configure` and the spawners' entry points come through here.
require_hub_python()
