"""Reads and rewrites the parse trees that DuckDB gives for expressions."""

from collections.abc import Iterator, Mapping
from typing import Any

_MOST_NESTED = 8  # each level of AND and OR doubles the size of a rewritten tree
_TEXT_TYPES = ("VARCHAR", "TEXT", "STRING", "CHAR", "BPCHAR", "NVARCHAR", "BLOB", "JSON")

Node = dict[str, Any]


def nodes(tree: Any, bound: frozenset[str] = frozenset()) -> Iterator[Node]:
    """Every node of a parse tree, apart from uses of a lambda's parameters."""
    if isinstance(tree, dict):
        if tree.get("syntax_type") == "LAMBDA_KEYWORD":
            bound |= {name.lower() for name in names_in(tree["lhs"])}
        if "class" in tree and tree.get("column_names", [""])[0].lower() not in bound:
            yield tree
        children = list(tree.values())
        if tree.get("class") == "FUNCTION" and tree["schema"] not in ("", "main"):
            # In `title.lower()`, the parser takes the column for a schema.
            children.append({"class": "COLUMN_REF", "column_names": [tree["schema"]]})
        tree = children
    for child in tree if isinstance(tree, list) else ():
        yield from nodes(child, bound)


def names_in(tree: Any) -> list[str]:
    return [node["column_names"][0] for node in nodes(tree) if node["class"] == "COLUMN_REF"]


def names_used_as_text(tree: Node) -> set[str]:
    """In lower case, the columns used other than in a cast from text or a test for null."""
    by_value = set()
    for node in nodes(tree):
        if node["class"] == "CAST" and node["type_expr"]["type_name"].upper() not in _TEXT_TYPES:
            by_value.add(id(node["child"]))
        elif node.get("type") in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            by_value.add(id(node["children"][0]))
    uses = (n for n in nodes(tree) if n["class"] == "COLUMN_REF" and id(n) not in by_value)
    return {use["column_names"][0].lower() for use in uses}


def short_circuited(tree: Any, cases: dict[str, Node], depth: int = 0) -> Any:
    """The tree with each AND and OR settled by any operand that can, even if another fails.

    ``cases`` has, for each of the two, a CASE that tests one operand, the column ``operand``.
    """
    if isinstance(tree, list):
        return [short_circuited(child, cases, depth) for child in tree]
    # What a TRY gives must be the same as in a batch where nothing fails, which is not rewritten.
    if not isinstance(tree, dict) or tree.get("type") == "OPERATOR_TRY" or depth == _MOST_NESTED:
        return tree
    case = cases.get(tree["type"]) if tree.get("class") == "CONJUNCTION" else None
    tree = {key: short_circuited(child, cases, depth + bool(case)) for key, child in tree.items()}
    if not case:
        return tree
    checks = [substituted(case["case_checks"][0], {"operand": each}) for each in tree["children"]]
    return case | {"case_checks": checks, "else_expr": tree}


def substituted(tree: Any, columns: Mapping[str, Node]) -> Any:
    """The tree with these expressions in place of the columns that have their names."""
    if isinstance(tree, list):
        return [substituted(child, columns) for child in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("class") == "COLUMN_REF":
        return columns.get(".".join(tree["column_names"]).lower(), tree)
    return {key: substituted(child, columns) for key, child in tree.items()}
