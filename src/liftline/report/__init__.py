"""One set of figures, sentences and HTML, for reports, MLflow and notebooks.

Nothing is imported here, so that `wording` loads without matplotlib.
"""
