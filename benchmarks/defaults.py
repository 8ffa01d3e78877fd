"""Compares `CubeClassifier()` on raw data with scaled logistic regression and a scaled RBF SVM.

Run: python benchmarks/defaults.py MNIST. MNIST is "mnist" or a directory of IDX files.
"""

import sys

import numpy as np
from common import THREADS, format_mean_and_range
from recording import record_table
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import xorcube as xc

SEED_COUNT = 5


def measure_accuracy_and_fit_time(model, X, y, cv):
    result = cross_validate(model, X, y, cv=cv, error_score="raise")
    return 100 * result["test_score"].mean(), result["fit_time"].mean()


def evaluate_dataset(name, X, y, cv=5, with_svm=True):
    baselines = [LogisticRegression(max_iter=1000)]
    if with_svm:
        baselines.append(SVC())
    baseline_cells = ["", ""]
    for index, baseline in enumerate(baselines):
        pipeline = make_pipeline(StandardScaler(), baseline)
        accuracy, _ = measure_accuracy_and_fit_time(pipeline, X.reshape(len(X), -1), y, cv)
        baseline_cells[index] = f"{accuracy:.1f}"
    models = (xc.CubeClassifier(random_state=seed, n_jobs=THREADS) for seed in range(SEED_COUNT))
    results = [measure_accuracy_and_fit_time(model, X, y, cv) for model in models]
    scores, seconds = np.transpose(results)
    return name, format_mean_and_range(scores, ".1f"), f"{np.median(seconds):.1f}", *baseline_cells


def main(mnist):
    digits = datasets.load_digits()
    rows = [
        evaluate_dataset("wine", *datasets.load_wine(return_X_y=True)),
        evaluate_dataset("breast cancer", *datasets.load_breast_cancer(return_X_y=True)),
        evaluate_dataset("digits, as a table", digits.data, digits.target),
        evaluate_dataset("digits, as images", digits.images, digits.target),
    ]
    X, y, (X_test, y_test) = xc.datasets.load(mnist)
    split = [(np.arange(len(X)), len(X) + np.arange(len(X_test)))]
    X = np.vstack([X, X_test])
    y = np.r_[y, y_test]
    rows.append(evaluate_dataset("MNIST", X, y, split, with_svm=False))
    header = ["Data", "CubeClassifier()", "Seconds per fit", "Logistic", "SVM"]
    record_table("defaults", header, rows, packages=["scikit-learn"])


if __name__ == "__main__":
    main(*sys.argv[1:])
