"""An evaluation as tables for the terminal."""

from typing import Any

from rich.table import Table


def evaluation_tables(result: dict[str, Any]) -> list[Table]:
    tables = [_by_groups(result["rows"], "rmse", "RMSE"), _by_groups(result["rows"], "hits", "Hits per customer")]
    tests = Table("Methods", "Groups", "Difference", "t", "df", "p", title="Welch's t-tests on RMSE")
    for test in result["tests"]:
        if test["measure"] == "rmse" and test["t"] is not None:
            figures = f"{test['difference']:+.4f}", f"{test['t']:.2f}", f"{test['df']:.1f}", f"{test['p']:.2g}"
            tests.add_row(" − ".join(test["methods"]), str(test["groups"]), *figures)
    return [*tables, tests] if tests.row_count else tables


def _by_groups(rows: list[dict[str, Any]], measure: str, title: str) -> Table:
    cells = {(row["method"], row["groups"]): row[measure] for row in rows if row[measure] is not None}
    methods, groups = (list(dict.fromkeys(key[part] for key in cells)) for part in (0, 1))
    table = Table("Groups", *map(str, groups), title=f"{title}, mean of {rows[0]['folds']} folds")
    table.columns[0].no_wrap = True
    for method in methods:
        table.add_row(method, *(f"{cells[method, count]:.4f}" for count in groups))
    return table
