"""The tree of branches, drawn for people."""

from tracestore.cli.screen import Screen
from tracestore.schema.kinds import Json


def draw_tree(rows: list[Json]) -> None:
    screen, stems = Screen(), _stems(rows)
    labels = list(map(_label, rows))
    indent = min(max((len(s + text) for s, text in zip(stems, labels, strict=True)), default=0), 26)
    for place, (row, stem, label) in enumerate(zip(rows, stems, labels, strict=True)):
        score = "-" if row["score"] is None else f"{row['score']:.3g}"
        mark = (f"{score:>5}", {True: "green", False: "red", None: "dim"}[row["success"]])
        head = (f"{row['head'][:12]} ", "yellow")
        if not row["level"]:
            if place:
                screen.line()
            about = f"{row['steps']} step{'s' * (row['steps'] != 1)}"
            task = "" if row["task"] == row["branch"] else f"  {row['task']}"
            screen.line(head, (f"{about:<{indent}}", ""), mark, (" " * 7, ""), *_name(row, task))
            continue
        delta = f"{row['delta']:+.2g}" if row["delta"] else ""
        fork = (label.ljust(indent - len(stem)), "cyan")
        screen.line(head, (stem, "dim"), fork, mark, (f"{delta:>6} ", "bold"), *_name(row))


def _label(row: Json) -> str:
    if row["parent"]:
        return f"@{row['fork_step']} {row['arm'] or ''}" + f"#{row['draw']}" * bool(row["draw"])
    return f"@{row['spawn_step']} (sub-agent)" if row["level"] else ""


def _name(row: Json, task: str = "") -> list[tuple[str, str]]:
    return [(row["branch"], "keep" if row["level"] else "bold keep"), (task, "dim")]


def _stems(rows: list[Json]) -> list[str]:
    """The lines that join each row to its parent, worked out from the bottom up."""
    stems: list[str] = []
    continues: list[bool] = []
    for row in reversed(rows):
        level = row["level"]
        continues = (continues + [False] * level)[:level]
        above = "".join("│ " if each else "  " for each in continues[-9:-1])
        stems.append(above + ("├ " if continues[-1] else "└ ") if level else "")
        continues[-1:] = [True] if level else []
    return stems[::-1]
