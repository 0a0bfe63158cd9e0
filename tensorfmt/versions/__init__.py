"""A dataset's stored versions: layout, manifest, history, leases, audit and pruning."""
