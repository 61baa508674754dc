"""Check that DuckDB and a local Spark get a store's own ledger and outcome table from its lake.

    python -m benchmarks.lake STORE

It needs `pip install duckdb pyspark`, and Java. `python -m benchmarks.study` makes a study.
"""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
from pyspark.sql import SparkSession

from tracestore import Store

Rows = list[tuple[Any, ...]]
Engine = Callable[[str], Rows]

ORDERS = {"ledger": "branch", "sot": "run, step, arm"}


def with_duckdb(lake: Path) -> Engine:
    connection = duckdb.connect()
    connection.read_parquet(f"{lake}/events/*/*.parquet").create_view("events")
    return lambda statement: connection.execute(statement).fetchall()


def with_spark(lake: Path) -> Engine:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(lake.parent / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.read.parquet(str(lake / "events")).createTempView("events")
    return lambda statement: [tuple(row) for row in spark.sql(statement).collect()]


def agree(ours: Rows, theirs: Rows) -> bool:
    def same(a: Any, b: Any) -> bool:
        both_real = isinstance(a, float) and isinstance(b, float)
        return math.isclose(a, b, abs_tol=1e-9) if both_real else a == b

    return len(ours) == len(theirs) and all(
        all(map(same, a, b)) for a, b in zip(ours, theirs, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    with Store(parser.parse_args().store) as store, tempfile.TemporaryDirectory() as folder:
        lake, started = Path(folder, "lake"), time.process_time()
        events = store.export_lake(lake)
        size = sum(path.stat().st_size for path in lake.rglob("*.parquet"))
        spent = time.process_time() - started
        print(f"lake: {events:,} events, {size / 1e6:.1f} MB, {spent:.1f} s of CPU")
        for name, start in ("DuckDB", with_duckdb), ("Spark", with_spark):
            run = start(lake)
            for statement in (lake / "tables.sql").read_text().split(";")[:-1]:
                run(statement)
            for view, order in ORDERS.items():
                columns = ", ".join(getattr(store, view)().column_names)
                query = f"SELECT {columns} FROM {view} ORDER BY {order}"
                ours = [tuple(row.values()) for row in store.sql(query).to_pylist()]
                if not agree(ours, run(query)):
                    raise SystemExit(f"{name} gives another {view}.")
                print(f"{name}: all {len(ours):,} rows of {view} are equal")


if __name__ == "__main__":
    main()
