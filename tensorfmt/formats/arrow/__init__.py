"""The formats that pyarrow decodes: Arrow IPC and Parquet."""
