"""Two queries, compared with no database. Most differences prove nothing, so it often abstains."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from sway.errors import quoted

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of each statement that it skips

_DIALECTS = ("sqlite", "postgres", "mysql", "tsql", "bigquery", "snowflake", "oracle")
_MIRRORED: dict[Any, Any] = {exp.GT: exp.LT, exp.GTE: exp.LTE, exp.EQ: exp.EQ, exp.NEQ: exp.NEQ}
_MIRRORED |= {second: first for first, second in _MIRRORED.items()}
_OPPOSITE: dict[Any, Any] = {exp.GT: exp.LTE, exp.LT: exp.GTE, exp.EQ: exp.NEQ}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_RIVALS = (
    set(_MIRRORED),
    {exp.And, exp.Or},
    {exp.Add, exp.Sub, exp.Mul, exp.Div},
    {exp.Min, exp.Max, exp.Avg, exp.Sum},
    {exp.Union, exp.Intersect, exp.Except},
)
"""Putting one for another of its set changes what a query means."""

Tree = Any


def compare(reference: str, answer: str) -> tuple[bool | None, str]:
    """Whether they mean the same, if that can be told, and why."""
    if reference.split() == answer.split():
        return True, ""
    dialect = next((name for name in _DIALECTS if _normal(reference, name)), None)
    if dialect is None:
        return None, "sqlglot cannot read the reference"
    wanted = _normal(reference, dialect)
    said = next(filter(None, (_normal(answer, name) for name in (dialect, *_DIALECTS))), None)
    if said is None:
        return False, "it is not valid SQL"
    if wanted == said:
        return True, ""
    if isinstance(wanted, exp.Query) != isinstance(said, exp.Query):
        return False, "it is another kind of statement than the reference"
    if (tables := _tables(wanted)) and not tables & _tables(said):
        return False, f"it does not use the table {quoted(min(tables))}"
    match list(_differences(wanted, said)):
        case [(old, new)] if _changes_meaning(old, new):
            return False, f"it has {quoted(new.sql(dialect))} for {quoted(old.sql(dialect))}"
    return None, 'it differs from the reference, and only rows from a "database" could tell'


def _tables(tree: Tree) -> set[str]:
    own = {cte.alias for cte in tree.find_all(exp.CTE)}
    return {table.name for table in tree.find_all(exp.Table)} - own


@lru_cache(maxsize=1024)
def _normal(query: str, dialect: str) -> Tree:
    """The same tree for queries that differ only in how they are written. None if it is no SQL."""
    with suppress(SqlglotError, RecursionError):
        tree: Tree = sqlglot.parse_one(query, read=dialect)
        for column in list(tree.find_all(exp.Column)):
            if _is_text_in_double_quotes(column, query):
                column.replace(exp.Literal.string(column.name))
        for name in tree.find_all(exp.Identifier):
            name.set("this", name.this.lower())
            name.set("quoted", False)
        _drop_aliases(tree)
        for node in reversed(list(tree.walk())):
            if node is not tree and (plain := _plain(node)) is not node:
                node.replace(plain)
        return tree
    return None


def _is_text_in_double_quotes(column: Tree, query: str) -> bool:
    """As SQLite and MySQL take the right side of `name = "Ann"`."""
    is_value = column.arg_key in ("expression", "expressions") and not column.table
    return is_value and isinstance(column.parent, exp.Predicate) and f'"{column.name}"' in query


def _drop_aliases(tree: Tree) -> None:
    """Tables go by their names, and a column of the result by what it holds."""
    scopes: list[Any] = traverse_scope(tree)
    is_correlated = any(column.table for scope in scopes for column in scope.external_columns)
    renamed = []
    for scope in scopes:
        select = scope.expression
        if not isinstance(select, exp.Select):
            continue
        _spell_out_keys(select)
        names = [table.name for table in scope.tables]
        for table in scope.tables:
            if names.count(table.name) > 1 or (is_correlated and _is_used_twice(tree, table)):
                continue
            is_alone = len(scope.selected_sources) == 1
            for column in select.find_all(exp.Column):
                is_own = column.find_ancestor(exp.Select) is select
                if column.table == table.alias_or_name and (is_own or is_correlated):
                    renamed.append((column, None if is_alone and is_own else table.name))
            renamed.append((table, None))
        if select is tree:
            select.set("expressions", [column.unalias() for column in select.expressions])
    for node, name in renamed:
        node.set(
            "alias" if isinstance(node, exp.Table) else "table", name and exp.to_identifier(name)
        )


def _is_used_twice(tree: Tree, table: Tree) -> bool:
    tables = list(tree.find_all(exp.Table))
    return sum(t.name == table.name or t.alias_or_name == table.alias_or_name for t in tables) > 1


def _spell_out_keys(select: Tree) -> None:
    """GROUP BY 1 and ORDER BY total stand for columns of the result."""
    columns = select.expressions
    named = {column.alias: column.unalias() for column in columns if column.alias}
    group, order, having = map(select.args.get, ("group", "order", "having"))
    keys = list(group.expressions) if group else []
    if order:
        keys += [key.this for key in order.expressions]
    if having:
        keys += [one for one in having.find_all(exp.Column) if not one.find_ancestor(exp.AggFunc)]
    for key in keys:
        if key.is_int and not select.is_star and 0 < key.to_py() <= len(columns):
            key.replace(columns[key.to_py() - 1].unalias().copy())
        elif isinstance(key, exp.Column) and not key.table and key.name in named:
            key.replace(named[key.name].copy())


def _plain(node: Tree) -> Tree:
    """One way to write a node, whose children are plain already."""
    kind = type(node)
    if kind is exp.Paren:
        return node.this  # the tree keeps the grouping
    if kind is exp.Count and isinstance(node.this, exp.Literal):
        node.set("this", exp.Star())
    elif kind is exp.Ordered:
        node.set("desc", bool(node.args.get("desc")))
    elif kind is exp.Join and node.kind in ("INNER", "OUTER"):
        node.set("kind", None)
    elif kind is exp.Not and type(node.this) in _OPPOSITE:
        return _comparison(_OPPOSITE[type(node.this)], node.this.left, node.this.right)
    elif kind is exp.Between:
        low = _comparison(exp.GTE, node.this.copy(), node.args["low"])
        return _chain(exp.And, [low, _comparison(exp.LTE, node.this, node.args["high"])])
    elif kind is exp.In and node.expressions:
        return _chain(exp.Or, [_comparison(exp.EQ, node.this.copy(), e) for e in node.expressions])
    elif kind in _MIRRORED:
        return _comparison(kind, node.left, node.right)
    elif kind in (exp.And, exp.Or):
        return _chain(kind, [node.left, node.right])
    return node


def _comparison(kind: Any, left: Tree, right: Tree) -> Tree:
    first, second = ((side.is_number or side.is_string, side.sql()) for side in (left, right))
    if first > second:
        kind, left, right = _MIRRORED[kind], right, left
    if isinstance(left, exp.Count) and right.is_int and kind in (exp.GTE, exp.LTE):
        kind, step = (exp.GT, -1) if kind is exp.GTE else (exp.LT, 1)
        right = exp.Literal.number(right.to_py() + step)
    return kind(this=left, expression=right)


def _chain(kind: Any, terms: list[Tree]) -> Tree:
    flat = [one for term in terms for one in (term.flatten() if type(term) is kind else [term])]
    chain, *rest = sorted(flat, key=lambda term: term.sql())
    for term in rest:
        chain = kind(this=chain, expression=term)
    return chain


def _differences(old: Tree, new: Tree) -> Iterator[tuple[Tree, Tree]]:
    """The smallest parts that differ."""
    if old == new:
        return
    parts = [list(node.iter_expressions()) for node in (old, new)]
    keys = [sorted(part.arg_key for part in own) for own in parts]
    if type(old) is not type(new) or keys[0] != keys[1] or _flags(old) != _flags(new):
        yield old, new
        return
    for pair in zip(*(sorted(own, key=lambda part: part.arg_key) for own in parts), strict=True):
        yield from _differences(*pair)


def _flags(node: Tree) -> dict[str, object]:
    return {key: own for key, own in node.args.items() if own and isinstance(own, str | bool)}


def _changes_meaning(old: Tree, new: Tree) -> bool:
    """False for whatever keys, types or collations could make the same."""
    if isinstance(old.find_ancestor(exp.Exists, exp.Where), exp.Exists):
        return False  # what EXISTS selects does not matter
    if exp.Not(this=old.copy()) == new or exp.Not(this=new.copy()) == old:
        return True
    kinds = {type(old), type(new)}
    if kinds == {exp.Literal}:
        if old.is_number and new.is_number:
            is_other = old.to_py() != new.to_py()
        else:
            is_other = old.is_string == new.is_string and old.name.lower() != new.name.lower()
        return is_other and isinstance(old.parent, (*_MIRRORED, exp.Limit))
    if kinds == {exp.Identifier}:
        has_one_table = len(list(old.root().find_all(exp.Table))) == 1
        is_key = old.find_ancestor(exp.Count, exp.Group, exp.Order)
        return (
            isinstance(old.parent, exp.Column)
            and old.arg_key == "this"
            and has_one_table
            and not is_key
        )
    if list(old.iter_expressions()) != list(new.iter_expressions()):
        return False
    if kinds == {exp.Ordered}:
        return bool(old.args["desc"] != new.args["desc"])
    if kinds == {exp.Is}:
        return True
    return len(kinds) == 2 and any(kinds <= rivals for rivals in _RIVALS)
