"""From a unit's files to samples: reading side by side, joining, filtering and splitting."""
