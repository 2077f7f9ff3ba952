"""The rectal cancer trial, as analysed in Hothorn's useR! 2019 tutorial on transformation models.

Usage: python examples/trial.py [FOLDER]

It prints each step, and writes its pictures and trial.html to the folder.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import trams

out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)
trial = pd.read_csv(Path(__file__).parent / "data" / "cao.csv")
arms = pd.DataFrame({"arm": ["FU", "FUOX"]})
figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")

# A recurrence is found at a visit, so it happened at some time since the visit before.
DFS = "Interval(dfs_lower, dfs_upper)"


def cox(terms: str) -> trams.Coxph:
    """With the tutorial's basis. Without these options, the data would choose one."""
    return trams.Coxph(f"{DFS} {terms}", order=6, support=(228, 2204), log_first=True).fit(trial)


model, null = cox("~ arm"), cox("~ 1")
print(model.summary())
print("\nThe hazard ratio's interval by three methods")
methods = ("wald", "profile", "score")
print(np.exp(pd.concat({method: model.confint(method) for method in methods})).round(4))

turnbull = trams.turnbull(model.response(trial))
print("\nTurnbull's survival at 1, 3 and 5 years:", turnbull.sf([365, 1095, 1825]).round(4))
trams.plot.against_data(model, by="arm", ax=axes[0, 0]).set_title("Cox model")

weibull = trams.Survreg(f"{DFS} ~ arm").fit(trial)
print("Is Weibull enough?", trams.lr_test(weibull, model))
trams.plot.against_data(weibull, by="arm", ax=axes[0, 1]).set_title("Weibull model")
print("\nProportional hazards\n", model.proportionality_test().round(4))

print("\nDisease-free days gained within five years")
print(model.restricted_mean_interval(arms[1:], 1825, versus=arms[:1]).round(1))
trams.plot.curves(model, arms[1:], versus=arms[:1], band="simultaneous", ax=axes[1, 0])
axes[1, 0].set_title("FUOX against FU, with a simultaneous band")

print("\nThe log-rank test for these intervals, from a million permutations")
print(trams.independence_test(null.residuals(), trial.arm, n_resamples=10**6, random_state=0))
print("Within strata")
within = cox("| 0 + stratum ~ 1").residuals()
print(trams.independence_test(within, trial.arm, trial.stratum, 10**6, random_state=0))

stratified = cox("| 0 + stratum ~ arm")
print("\nDoes age predict survival?")
print(trams.maxstat_test(stratified.residuals(), trial.age, trial.stratum))
print("Does it change the treatment's effect?")
search = trams.maxstat_test(stratified.estfun()["arm[T.FUOX]"], trial.age, trial.stratum)
print(search)
print("That score also feels age's own effect. With age in the model, and the arm centred:")
gains = cox("| 0 + stratum ~ center(arm == 'FUOX') + age").estfun().iloc[:, -2]
print(trams.maxstat_test(gains, trial.age, trial.stratum))
axes[1, 1].plot(search.path.abs())
axes[1, 1].set(xlabel="cut in age", ylabel="|z|", title="Where the treatment's effect changes")

trial["older"] = trial.age > 69
by_age = cox("| 0 + stratum ~ arm * older")
effects = {"up to 69": "arm[T.FUOX]", "over 69": "arm[T.FUOX] + arm[T.FUOX]:older"}
print("\nHazard ratios with simultaneous intervals, which do not allow for choosing the cut")
print(np.exp(by_age.contrast(effects)[["estimate", "lower", "upper"]]).round(4))

figure.savefig(out / "trial.png")
stratified.report(out / "trial.html", times=[365, 1095, 1825], title="Oxaliplatin in rectal cancer")

# As in the tutorial, these include findings at surgery, after the arms had begun to differ. So
# the effects below describe groups of patients, and are no guide to choosing a treatment.
FEATURES = ["age", "sex", "ecog", "distance", "cT", "cN", "pT", "resection", "stage", "surgery"]
base = trams.Survreg(f"{DFS} | 0 + stratum ~ arm")
tree = trams.TransformationTree(base, FEATURES).fit(trial)
print(f"\n{tree}")
trams.plot.tree(tree).figure.savefig(out / "trial-tree.png")

forest = trams.TransformationForest(base, FEATURES, random_state=0).fit(trial)
print(f"\nThe forest's out-of-bag log score is {forest.oob_score():.3f}. Its first hazard ratios:")
print(np.exp(-forest.predict_coef(trial.head(5))).round(2))
shift = trams.ShiftBoosting(base, FEATURES, random_state=0).fit(trial)
conditional = trams.ConditionalBoosting(base, FEATURES, random_state=0).fit(trial)
print(f"\n{shift.summary()}\n\n{conditional.summary()}")

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
trams.plot.importance(forest.permutation_importance(), ax=axes[0, 0]).set_title("Forest")
trams.plot.partial_dependence(forest, "age", "arm[T.FUOX]", ax=axes[0, 1]).set_title("Forest")
trams.plot.risk_path(conditional, ax=axes[1, 0]).set_title("Conditional boosting")
trams.plot.importance(shift.selected_, ax=axes[1, 1]).set_title("Shift boosting")
figure.savefig(out / "trial-learners.png")

models = {
    "Weibull": base,
    "tree": tree,
    "forest": forest,
    "shift": shift,
    "conditional": conditional,
}
print("\n", trams.compare(models, trial, scores=["log_score"]).round(3).to_string())
