"""Sizes past which input is refused, before anything is allocated for it."""

MAX_RECORD_BYTES = 1 << 30  # also one sample, and one slot batch
MAX_CHUNK_BYTES = (1 << 30) + (1 << 20)  # a RecordIO chunk, stored or decompressed
MAX_ARROW_GROWTH = 1000  # times that an Arrow batch may unpack to, if that is more than a chunk
MAX_LINE_BYTES = 256 << 20  # a row of a text table; a dump's line has no limit
MAX_NUMBER_BYTES = 8192  # the largest long double has 4,933 digits
MAX_RANK = 32
MAX_NESTING = 8  # lists within lists
MAX_FEATURES = 20_000  # different names that a scan of protobuf records may find
MAX_LOOKUP_BYTES = 1 << 30  # a lookup's files, and its used columns in memory
MAX_SAFETENSORS_HEADER_BYTES = 100_000_000  # as in the safetensors library
MAX_SPEC_BYTES = 256 << 10
