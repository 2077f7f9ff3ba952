"""The figures of ct_scans.py."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats


def draw_scores(scores: pd.DataFrame, colour_by: str, path: Path) -> None:
    """One box over the splits for each head, in a panel for each score."""
    names, heads = scores.columns[3:], list(scores["head"].unique())
    figure = Figure((3.2 * len(names), 4.2), layout="constrained")
    panels, legend = figure.subplots(1, len(names), sharey=True), {}
    for panel, name, letter in zip(panels, names, "abcd", strict=True):
        for number, (group, rows) in enumerate(scores.groupby(colour_by, sort=False)):
            for head, values in rows.groupby("head")[name]:
                legend[group] = panel.boxplot(
                    values,
                    positions=[heads.index(head) + 0.26 * (number - 1)],
                    orientation="horizontal",
                    widths=0.22,
                    patch_artist=True,
                    boxprops={"facecolor": f"C{number}"},
                    medianprops={"color": "black"},
                    flierprops={"markersize": 3},
                    manage_ticks=False,
                )["boxes"][0]
        panel.set_title(f"{letter}) held-out {name}", loc="left", fontsize="medium")
    panels[0].set_yticks(range(len(heads)), heads)
    panels[0].invert_yaxis()
    figure.legend(legend.values(), legend, title=colour_by, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)


def draw_generation(patients: pd.DataFrame, generators: dict, tables: dict, path: Path) -> None:
    figure = Figure((12.8, 3.4), layout="constrained")
    losses, cdf, draws, curves = figure.subplots(1, 4)
    for head, model in generators.items():
        losses.plot(model.history_["training_loss"], label=head)
    losses.set(xlabel="epoch", ylabel="NLL")
    losses.legend()

    patient, end = generators["bernstein"].predict_distribution(patients[:1]), patients.time.max()
    days, u = np.linspace(0, end, 200), np.random.default_rng(0).random()
    drawn = patient.quantile(u)[0]
    cdf.plot(days, patient.cdf(days)[0], color="C2")
    cdf.plot([0, drawn, drawn], [u, u, 0], "k--")
    cdf.set(xlabel="days", ylabel="CDF", xlim=(0, end), ylim=(0, 1))
    draws.hist(np.minimum(patient.sample(1000, random_state=0)[0], end), 30, color="C2")
    draws.set(xlabel="days, censored at the end of follow-up", ylabel="draws")

    for colour, (name, table) in zip(
        ("C0", "C1", "C2", "k"), (tables | {"real": patients}).items(), strict=True
    ):
        survival = stats.ecdf(stats.CensoredData.right_censored(table.time, table.event == 0)).sf
        curves.step(days, survival.evaluate(days), color=colour, label=name, where="post")
    curves.set(xlabel="days", ylabel="Kaplan-Meier survival", ylim=(0, 1))
    curves.legend()
    titles = "a) three generators", "b) one draw by inversion", "c) 1,000 draws", "d) the data sets"
    for panel, title in zip(figure.axes, titles, strict=True):
        panel.set_title(title, loc="left", fontsize="medium")
    figure.savefig(path, dpi=90)
