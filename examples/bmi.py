"""Body mass index, from the normal model to a smooth conditional one.

Usage: python examples/bmi.py [FOLDER]

It follows Hothorn's useR! 2019 tutorial on transformation models, with the US youth survey in
place of the Swiss one. It prints each step, and writes bmi.png and bmi.html to the folder.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import trams

out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)
youths = pd.read_csv(Path(__file__).parent / "data" / "yrbss.csv")
genders = pd.DataFrame({"gender": ["female", "male"], "age": 16})
figure, axes = plt.subplots(2, 3, figsize=(15, 8), layout="constrained")

normal, smooth = trams.Lm("bmi ~ 1").fit(youths), trams.BoxCox("bmi ~ 1").fit(youths)
print(f"Log-likelihood: normal {normal.loglik_:.0f}, after a smooth h {smooth.loglik_:.0f}")
trams.plot.qq(normal, ax=axes[0, 0]).set_title("Normal model")
trams.plot.qq(smooth, ax=axes[0, 1]).set_title("After a smooth transformation")

# Height was asked in whole inches and weight in whole pounds.
half_inch, half_pound = 0.0127, 0.2268
youths["bmi_lower"] = (youths.weight - half_pound) / (youths.height + half_inch) ** 2
youths["bmi_upper"] = (youths.weight + half_pound) / (youths.height - half_inch) ** 2
# These are the WHO's limits for adults. For youths they serve only as an illustration.
LIMITS, NAMES = [18.5, 25, 30], ["under", "normal", "over", "obese"]
youths["who"] = pd.cut(youths.bmi, [0, *LIMITS, np.inf], labels=NAMES)

print("\nP(BMI <= limit), from the values, their rounding intervals and the categories")
rounded = trams.BoxCox("Interval(bmi_lower, bmi_upper) ~ 1").fit(youths)
categories = trams.Polr("who ~ 1").fit(youths)
shares = {
    "ECDF": trams.ecdf(youths.bmi).cdf(LIMITS),
    "values": smooth.predict_distribution(genders).cdf(LIMITS)[0],
    "intervals": rounded.predict_distribution(genders).cdf(LIMITS)[0],
    "categories": categories.predict_distribution(genders).cdf(NAMES[:3])[0],
}
print(pd.DataFrame(shares, LIMITS).round(4))

print("\nOdds of a lower BMI, boys against girls. Coarser data give wider intervals.")
responses = {"values": "bmi", "intervals": "Interval(bmi_lower, bmi_upper)", "categories": "who"}
responses["one cut"] = "I(bmi > 25)"
fits = {name: trams.Colr(f"{y} ~ gender").fit(youths) for name, y in responses.items()}
print(pd.concat({name: fit.summary().ratios for name, fit in fits.items()}).round(3))

print("\nOne shift under four links: AIC, the chance that a boy's BMI is higher, and its test")
for kind in (trams.BoxCox, trams.Colr, trams.Coxph, trams.Lehmann):
    model = kind("bmi ~ gender").fit(youths)
    index, p = model.probabilistic_index().iloc[0, 0], model.proportionality_test()["p"].iloc[-1]
    print(f"{kind.__name__:<8} {model.aic_:.1f}  {index:.3f}  p of a constant effect {p:.4f}")

formulas = {
    "shifts": "bmi ~ gender + age",
    "strata": "bmi | 0 + gender ~ gender:age",
    "varying": "bmi | gender * age ~ 1",
    "smooth": "bmi | 0 + gender:bs(age, df=4, include_intercept=True) ~ 1",
}
models = {name: trams.Lehmann(formula).fit(youths) for name, formula in formulas.items()}
print("\nAre strata needed?", trams.lr_test(models["shifts"], models["strata"]))
print("\nHeld-out log-likelihood, against the model of shifts")
print(trams.compare(models, youths, scores=["log_score"]).round(4).to_string())

trams.plot.curves(models["strata"], genders, "pdf", ax=axes[0, 2]).set_title("Strata, at age 16")
trams.plot.effects(models["varying"], "age", at={"gender": "male"}, ax=axes[1, 0])
axes[1, 0].set_title("The effect of age along BMI, in boys")
for ax, gender in zip(axes[1, 1:], genders.gender, strict=True):
    trams.plot.quantiles(models["smooth"], "age", at={"gender": gender}, band=True, ax=ax)
    ax.set(title=f"Smooth model, {gender}", ylim=(15, 36))

print("\nMedian BMI at 16, boys less girls")
print(models["smooth"].quantile_interval(genders[1:], versus=genders[:1]).round(2))
print("\nFour draws for a girl and a boy of 16")
print(models["smooth"].predict_distribution(genders).sample(4, random_state=0).round(1))

figure.savefig(out / "bmi.png")
models["varying"].report(out / "bmi.html", title="Body mass index of US youths")
