"""The shuffle, which stages records on the storage and mixes shards from them."""
