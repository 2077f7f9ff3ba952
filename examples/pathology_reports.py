"""Does the text of a pathology report predict survival beyond the type of cancer?

Usage: python examples/pathology_reports.py FOLDER

FOLDER holds tcga_reports.csv; docs/deep-results.md names its origin. Needs the `text` extra, and
downloads a text model of 90 MB.
"""

import sys
from pathlib import Path

import pandas as pd

import trams
from trams.deep import DCTM, Pretrained

reports = pd.read_csv(Path(sys.argv[1]) / "tcga_reports.csv")
text = {"text": Pretrained("sentence-transformers/all-MiniLM-L6-v2")}
networks = {
    "cancer type": DCTM("Surv(time, event) ~ cancer_type"),
    "text": DCTM("Surv(time, event) ~ text", inputs=text),
    "text and cancer type": DCTM("Surv(time, event) ~ text + cancer_type", inputs=text),
}
models = {name: trams.Ensemble(network, random_state=0) for name, network in networks.items()}
# In one process, each report is encoded only once.
table = trams.compare(models, reports, scores=["log_score", "concordance"])
print(table.round(4).to_string())
