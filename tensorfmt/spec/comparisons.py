"""Makes SQL compare text with a number by value.

DuckDB casts the text to the number's type, which rounds: the cell `3.5` equals the integer 4. So
such a comparison must also hold between doubles. It is kept as well, since doubles alone cannot
tell 64-bit ids apart.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from tensorfmt.errors import UsageError
from tensorfmt.spec import expressions
from tensorfmt.spec.parse_trees import Node, names_in, substituted

_EQUAL, _UNEQUAL = "plain AND doubles IS NOT false", "plain OR doubles IS true"
_BOTH_WAYS = {
    **dict.fromkeys(("COMPARE_EQUAL", "COMPARE_IN", "COMPARE_NOT_DISTINCT_FROM"), _EQUAL),
    **dict.fromkeys(("COMPARE_NOTEQUAL", "COMPARE_NOT_IN", "COMPARE_DISTINCT_FROM"), _UNEQUAL),
}
_OPERAND_KEYS = ("left", "right", "input", "lower", "upper")

Parameters = Mapping[str, Node]  # for each lambda parameter in scope, an expression of its type


def compared_by_value(sql: str, no_rows: Mapping[str, pa.Array]) -> str:
    """The expression, rewritten only if it compares text with an integer or a decimal."""
    tree = expressions.parse(sql)
    rewritten = _Rewriter(no_rows).rewrite(tree, {})
    return sql if rewritten == tree else expressions.sql_of(rewritten)


class _Rewriter:
    def __init__(self, no_rows: Mapping[str, pa.Array]) -> None:
        self._type_of = functools.cache(lambda sql: expressions.result_type(sql, no_rows))

    def rewrite(self, tree: Any, parameters: Parameters) -> Any:
        if isinstance(tree, list):
            return [self.rewrite(child, parameters) for child in tree]
        if not isinstance(tree, dict):
            return tree
        inner = {**parameters, **_lambda_parameter(tree, parameters)}
        node = {key: self.rewrite(child, inner) for key, child in tree.items()}
        if node.get("function_name", "").lower() == "nullif":
            a, b = _arguments(node)
            test = _filled("a = b", a=a, b=b)
            exact = self._comparison(test, parameters)
            case = "CASE WHEN test THEN NULL ELSE a END"
            return node if exact == test else _filled(case, test=exact, a=a)
        is_comparison = "class" in node and node["type"].startswith("COMPARE_")
        return self._comparison(node, parameters) if is_comparison else node

    def _comparison(self, node: Node, parameters: Parameters) -> Node:
        keys = [key for key in _OPERAND_KEYS if key in node]
        operands = [node[key] for key in keys] or node["children"]
        kinds = [self._kind(operand, parameters) for operand in operands]
        if set(kinds) - {"null"} != {"text", "exact number"}:
            return node

        def with_doubles(cast: str) -> Node:
            made = [
                _filled(cast, a=operand) if kind == "text" and not _is_whole(operand) else operand
                for operand, kind in zip(operands, kinds, strict=True)
            ]
            return node | (dict(zip(keys, made, strict=True)) if keys else {"children": made})

        if node["type"] not in _BOTH_WAYS:  # only a quoted literal can be text here: n > '3.5'
            return with_doubles("a::DOUBLE")
        doubles = with_doubles("TRY_CAST(a AS DOUBLE)")
        if doubles == node:
            return node
        return _filled(_BOTH_WAYS[node["type"]], plain=node, doubles=doubles)

    def _kind(self, operand: Node, parameters: Parameters) -> str:
        if literal := operand.get("literal"):
            kinds = {"INTEGER": "exact number", "STRING": "text", "NULL_LITERAL": "null"}
            if literal["kind"] in kinds:
                return kinds[literal["kind"]]
        try:
            type_ = self._type_of(expressions.sql_of(substituted(operand, parameters)))
        except UsageError:  # it uses a lambda's second parameter
            return "other"
        if pa.types.is_integer(type_) or pa.types.is_decimal(type_):
            return "exact number"
        return "text" if pa.types.is_string(type_) else "other"


def _is_whole(operand: Node) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+", operand.get("literal", {}).get("text", "")))


def _filled(template: str, **operands: Node) -> Node:
    return dict(substituted(expressions.parse(template), operands))


def _arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def _lambda_parameter(call: Node, parameters: Parameters) -> Parameters:
    """In ``list_filter(tags, lambda x: ...)``, ``x`` has the type of ``tags[1]``."""
    match _arguments(call):
        case [items, {"syntax_type": "LAMBDA_KEYWORD", "lhs": names}, *_]:
            return {names_in(names)[0].lower(): _filled("a[1]", a=substituted(items, parameters))}
    return {}
