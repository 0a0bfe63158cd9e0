"""From a spec to units of work: listing and hashing inputs, resolving the spec, and cutting."""
