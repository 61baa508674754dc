"""Figures of the outcome table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracestore.api import Store
from tracestore.errors import InputError, warn
from tracestore.query.records import Record
from tracestore.query.select import conditions
from tracestore.query.statistics import Estimate
from tracestore.vos.monitor import Monitors
from tracestore.vos.study import REWIND
from tracestore.web.catalog import Catalog, catalog
from tracestore.web.display import brief, is_zero, number
from tracestore.web.figures import canvas
from tracestore.web.heatmap import arms_by_study, grids_of, in_order, scale_of
from tracestore.web.summary import THIN, Progression, progressions, read_trials

_HATCH: dict[str, Any] = {"facecolor": "white", "edgecolor": "#9aa3af", "hatch": "//////", "lw": 0}
_HOLLOW: dict[str, Any] = {"mfc": "white", "linestyle": "", "mew": 0.7, "clip_on": False}
_NO_CELLS = "no scored run has a measured cell. Fill the outcome table with `tracestore sweep`."
_NO_REWIND = "no cell has a rewind at its step. Sweep that arm, or leave out --net."
_NUMBERED_STEPS, _RULED_ROWS, _LEVEL_TITLES = 24, 90, 5
_ROW_POINTS = 330
"""About how wide a run's row of cells is."""


def one_run(store: Store, run: str, net: bool, monitors: Monitors | None) -> Figure:
    store.sot(run=run)  # It explains a name that is no run's.
    (row,) = store.branches(conditions(None, branch=run)).to_pylist() or [{}]
    tried = arms_by_study(store).get((row.get("benchmark"), row.get("agent")), [])
    grid = grids_of(store, store.log(run), tried, net=net)[0]
    if grid.measure == "score" or all(grid.value(place) is None for place in grid.cells):
        raise InputError(f"there is nothing to draw for {run}: {_NO_REWIND if net else _NO_CELLS}")
    grid.add_signals(store, monitors)
    for caveat in grid.caveats:
        warn(caveat)
    steps = range(grid.steps.start, max(grid.length - 1, *(step for step, _ in grid.cells)) + 1)
    heights = [len(grid.arms), 0.8 * len(grid.predicted_arms), 0.6 * len(grid.signals)]
    heights = list(filter(None, heights))
    width = min(canvas.WIDTH, 2.8 + 0.4 * len(steps))
    figure = canvas.new_figure(
        0.8 + 0.2 * bool(grid.rule) + 0.27 * sum(heights) + 0.25 * len(heights), width
    )
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    norm = Normalize(-grid.scale, grid.scale)
    values = [[grid.value((step, arm)) for step in steps] for arm in grid.arms]
    _numbered(axes[0], values, grid.arms, steps, norm)
    score = next(cell.measured for cell in grid.cells.values() if cell.measured)["reference_score"]
    axes[0].set_title(f"{canvas.label(run, 50)}, which scored {number(score)}", weight="bold")
    if grid.predicted:
        arms, guesses = grid.predicted_arms, grid.predicted
        values = [[guesses.get((step, arm), {}).get("value") for step in steps] for arm in arms]
        _numbered(axes[1], values, arms, steps, norm, hatched=False)
        axes[1].set_title("The monitor's predicted gain")
        figure.supxlabel(f"The monitor's rule: {grid.rule}", size=7, wrap=True, x=0.01, ha="left")
        for step, arm in (place for place, guess in guesses.items() if guess["picked"]):
            corner = step - 0.5, arms.index(arm) - 0.5
            axes[1].add_patch(Rectangle(corner, 1, 1, fill=False, lw=1.3, zorder=5, clip_on=False))
    if grid.signals:
        names = sorted(grid.signals)
        for line, name in enumerate(names):
            bars = {step: h for step, h in grid.heights(name).items() if step in steps}
            tall = [-0.05 - 0.075 * height for height in bars.values()]
            axes[-1].bar(list(bars), tall, 0.7, bottom=line + 0.4, color=canvas.GREY)
        axes[-1].set_yticks(range(len(names)), list(map(canvas.label, names)))
        axes[-1].set(ylim=(len(names) - 0.5, -0.5), title="Signals, each on its own scale")
        _bare(axes[-1])
    axes[-1].set(xlabel="Continued after step", xlim=(steps.start - 0.5, steps.stop - 0.5))
    axes[-1].xaxis.set_major_locator(MaxNLocator(_NUMBERED_STEPS, integer=True, min_n_ticks=1))
    gaps = any(grid.value((step, arm)) is None for step in steps for arm in grid.arms)
    _key(figure, axes[:1], norm, net, gaps)
    return figure


def every_run(store: Store, where: str | None, net: bool) -> Figure:
    found, swept = _swept(store, where, net)
    height = min(5.0, 2.0 + 0.035 * len(swept))
    figure, bands = canvas.per_study(swept, height, _NO_REWIND if net else _NO_CELLS)
    for band, runs in bands:
        _study_map(band, runs, found, net)
    return figure


def by_step(store: Store, where: str | None, net: bool) -> Figure:
    _, swept = _swept(store, where, net)
    lacking, (trials, weights) = _NO_REWIND if net else _NO_CELLS, read_trials(store)
    figure, bands = canvas.per_study([run for run in swept if run["steps"] > 1], 2.7, lacking)
    for band, runs in bands:
        cells = trials.of_runs([run["branch"] for run in runs]).cells
        panels = dict(progressions(cells, weights, net=net))
        if not panels:
            raise InputError("there is nothing to draw: no cell lies between a run's steps.")
        arms = _without_control(net, [arm for each in panels.values() for arm in each.arms])
        lines: dict[str, Line2D] = {}
        axes = band.subplots(1, len(panels), squeeze=False, sharey=True)[0]
        limits = _limits(
            [
                gain
                for each in panels.values()
                for (arm, _), gain in each.gains.items()
                if arm in arms
            ]
        )
        for ax, (name, each) in zip(axes, panels.items(), strict=True):
            ax.set_ylim(limits)
            _counts(ax, each, arms)
            ax.axhline(0, color=canvas.FAINT, lw=0.6)
            lines |= {arm: _gains(ax, each, arm, arms) for arm in arms if arm in each.arms}
            ax.set_title(f"{name} ({each.runs:,})", pad=18)
            ax.set(xlabel="Share of the run done", xlim=(0, 1))
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        axes[0].set_ylabel(f"Mean gain{' over rewind' * net}, with 95% interval")
        key = [*lines.values()]
        if any(gain.clusters < THIN for each in panels.values() for gain in each.gains.values()):
            key.append(
                Line2D(
                    [], [], color=canvas.GREY, marker="o", label=f"under {THIN} tasks", **_HOLLOW
                )
            )
        axes[-1].legend(handles=key, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _swept(store: Store, where: str | None, net: bool) -> tuple[Catalog, list[Record]]:
    found = catalog(store, where, "net_delta" if net else "delta")
    return found, [run for run in found.runs if run["mean"] is not None]


def _without_control(net: bool, arms: Sequence[str]) -> list[str]:
    """Net of itself, the control is zero."""
    return in_order(arm for arm in arms if not (net and arm == REWIND)) or [REWIND]


def _gains(ax: Axes, each: Progression, arm: str, arms: Sequence[str]) -> Line2D:
    parts = [part for part in range(each.parts) if (arm, part) in each.gains]
    gains = [each.gains[arm, part] for part in parts]
    # Arms stand a little apart, so that their intervals do not hide each other.
    aside = (arms.index(arm) - (len(arms) - 1) / 2) * 0.4 / len(arms) / each.parts
    look, places = canvas.look(arm, arms), [each.middles[part] + aside for part in parts]
    means, low, high = np.array([(x.mean, x.low, x.high) for x in gains], dtype=float).T
    solid, x = np.array([gain.clusters >= THIN for gain in gains]), np.array(places)
    ax.vlines(x[solid], low[solid], high[solid], color=look["color"], alpha=0.5, lw=0.8)
    thin = np.clip(means[~solid], *ax.get_ylim())
    for place, mean, drawn in zip(x[~solid], means[~solid], thin, strict=True):
        if mean != drawn:  # It lies off the scale, so it is written out.
            side = 4, -4 * np.sign(mean)
            ax.annotate(
                brief(mean),
                (place, drawn),
                side,
                textcoords="offset points",
                size=5,
                va="center",
                color=look["color"],
            )
    hollow: dict[str, Any] = look | _HOLLOW | {"label": f"{arm}, thin"}
    ax.plot(x[~solid], thin, **hollow)
    return ax.plot(x, np.where(solid, means, np.nan), **look)[0]


def _limits(gains: Sequence[Estimate]) -> tuple[float, float]:
    """A mean of a few tasks sets the scale only if there is no other."""
    solid = [x for gain in gains if gain.clusters >= THIN for x in (gain.low, gain.high)]
    ends = [0.0, *filter(None, solid or [gain.mean for gain in gains])]
    margin = 0.06 * (max(ends) - min(ends)) or 0.1
    return min(ends) - margin, max(ends) + margin


def _counts(ax: Axes, each: Progression, arms: Sequence[str]) -> None:
    """Above each part, how many tasks its means rest on."""
    for part in each.middles:
        if sizes := sorted(
            {each.gains[arm, part].clusters for arm in arms if (arm, part) in each.gains}
        ):
            text = "\N{EN DASH}".join(dict.fromkeys(map(str, (sizes[0], sizes[-1]))))
            above = ax.get_xaxis_transform()
            ax.text(
                each.middles[part],
                1.02 + 0.05 * (part % 2),  # In two rows, since parts may lie close.
                f"n={text}" if each.parts <= 6 else text,
                transform=above,
                ha="center",
                size=5.5,
                color=canvas.GREY,
            )


def _study_map(band: SubFigure, runs: list[Record], found: Catalog, net: bool) -> None:
    """A column of maps for each arm, with the failed runs above and the most helped first."""
    cells = {run["branch"]: found.deltas[run["branch"]] for run in runs}
    arms = _without_control(net, [arm for each in cells.values() for _, arm in each])
    places = [step for each in cells.values() for step, _ in each]
    steps = range(min(1, *places), max(*places, *(run["steps"] - 1 for run in runs)) + 1)
    scale = scale_of(value for each in cells.values() for value in each.values())
    runs = sorted(runs, key=lambda run: (-run["mean"], run["branch"]))
    kinds = ("Failed", False), ("Succeeded", True)
    groups = {name: [run for run in runs if run["success"] is kind] for name, kind in kinds}
    groups = {name: group for name, group in groups.items() if group}
    ratios = [max(len(group), len(runs) / 10) for group in groups.values()]
    axes = band.subplots(len(groups), len(arms), squeeze=False, sharex=True, height_ratios=ratios)
    norm, gaps = Normalize(-scale, scale), False
    for row, (name, group) in zip(axes, groups.items(), strict=True):
        row[0].set_ylabel(f"{name} ({len(group):,})")
        exists = np.array([[step < run["steps"] for step in steps] for run in group])
        for ax, arm in zip(row, arms, strict=True):
            values = [[cells[run["branch"]].get((step, arm)) for step in steps] for run in group]
            gaps |= _paint(ax, values, steps, norm, exists, ruled=len(runs) <= _RULED_ROWS)
            ax.set_yticks([])
            ax.xaxis.set_major_locator(
                MaxNLocator(6 if len(arms) <= _LEVEL_TITLES else 2, integer=True, min_n_ticks=1)
            )
    for ax, arm in zip(axes[0], arms, strict=True):
        slant: dict[str, Any] = (
            {"rotation": 35, "loc": "left", "size": 7.5} if len(arms) > _LEVEL_TITLES else {}
        )
        ax.set_title(canvas.label(arm, 16), rotation_mode="anchor", **slant)
    band.supxlabel("Continued after step (one row for each run)")
    _key(band, list(axes.flat), norm, net, gaps)


def _paint(
    ax: Axes, rows: Any, steps: range, norm: Normalize, exists: Any = True, *, ruled: bool = True
) -> bool:
    """Colour the measured cells and hatch the others. Says whether there were others."""
    values = np.array(rows, dtype=float)
    x, y = np.arange(steps.start, steps.stop + 1) - 0.5, np.arange(len(values) + 1) - 0.5
    missing = np.isnan(values) & exists
    if missing.any():
        ax.add_patch(Rectangle((x[0], y[0]), len(steps), len(values), zorder=0, **_HATCH))
    colours = canvas.CHANGE(norm(np.nan_to_num(values)))
    colours[np.isnan(values)] = 1.0
    colours[missing] = 0.0
    ruled = ruled and len(steps) <= _RULED_ROWS
    rules: dict[str, Any] = {"edgecolors": "white", "lw": 0.4} if ruled else {"rasterized": True}
    ax.pcolormesh(x, y, colours, **rules)
    ax.set_ylim(y[-1], y[0])
    _bare(ax)
    return bool(missing.any())


def _numbered(
    ax: Axes, rows: Any, arms: Sequence[str], steps: range, norm: Normalize, *, hatched: bool = True
) -> None:
    _paint(ax, rows, steps, norm, hatched)
    ax.set_yticks(range(len(arms)), list(map(canvas.label, arms)))
    size = min(6.0, _ROW_POINTS / len(steps) / 3.4)  # Four characters, and a space between cells.
    for y, row in enumerate(rows if len(steps) <= _NUMBERED_STEPS else ()):
        for step, value in zip(steps, row, strict=True):
            if value is not None:
                colour = "white" if abs(norm(value) - 0.5) > 0.38 else "black"
                text = brief(value) if is_zero(value) or abs(value) >= 0.005 else "≈0"
                ax.text(step, y, text, ha="center", va="center", size=size, color=colour)


def _bare(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _key(figure: Figure | SubFigure, axes: Any, norm: Normalize, net: bool, gaps: bool) -> None:
    title = "Gain over rewind" if net else "Change in score"
    shown = ScalarMappable(norm, canvas.CHANGE)
    shrink = 0.6 if len(axes) > 1 else 1.0
    bar = figure.colorbar(shown, ax=list(axes), label=title, shrink=shrink, aspect=16, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    bar.set_ticks(MaxNLocator(4, symmetric=True))
    if gaps:
        hatched = Patch(label="not measured", **_HATCH)
        figure.legend(handles=[hatched], loc="lower right", borderaxespad=0.1)
