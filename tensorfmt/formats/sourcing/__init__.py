"""From many files, or data in memory, to one stream of rows with one schema."""
