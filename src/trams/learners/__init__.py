"""Trees, forests and boosting: any parameter of a model as a function of further variables."""
