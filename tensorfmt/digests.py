"""Digests of bytes and of plain values."""

import json
from typing import Any

import xxhash


def digest_of(data: bytes | memoryview) -> str:
    return f"xxh3_128:{xxhash.xxh3_128_hexdigest(data)}"


def key_of(*parts: Any) -> str:
    """A hash of plain JSON values, in which the order of keys counts."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, separators=(",", ":")).encode())


def strict_json(plain: Any) -> Any:
    """With NaN and the infinities, which JSON lacks, as the text that a spec takes for them."""
    return json.loads(json.dumps(plain), parse_constant=lambda name: str(float(name)))
