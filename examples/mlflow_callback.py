"""Logs each trial to MLflow as a child run. Needs `mlflow` and scikit-learn; `mlflow ui` shows the runs."""

import mlflow
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import asktell

X, Y = load_wine(return_X_y=True)


def compute_accuracy(**params):
    return cross_val_score(make_pipeline(StandardScaler(), SVC(**params)), X, Y).mean()


def log_trial(trial):
    with mlflow.start_run(run_name=f"trial {trial.id}", nested=True, tags={"state": trial.state}):
        mlflow.log_params(trial.params)
        mlflow.log_metrics(trial.values)


if __name__ == "__main__":
    space = {"C": asktell.Float(1e-2, 1e3, log=True), "gamma": asktell.Float(1e-4, 10, log=True)}
    mlflow.set_experiment("asktell")
    with asktell.connect() as client, mlflow.start_run(run_name="wine"):
        study = client.study("wine", space=space, maximize="accuracy", budget=12)
        print(study.optimize(compute_accuracy, callbacks=[log_trial]))
