"""A training script that does not import asktell, with checkpoints and early stopping. Needs scikit-learn.

asktell run train.toml --workers 2 -- python train.py \\
    --rate={rate} --width={width} --decay={decay} --checkpoint=checkpoints/{trial_key}.pickle
"""

import argparse
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--width", type=int, required=True)
parser.add_argument("--decay", type=float, required=True)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--checkpoint", type=Path, required=True)
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x, validation_x, y, validation_y = train_test_split(images / 16, labels, random_state=0)


def compute_validation_loss(network):
    return log_loss(validation_y, network.predict_proba(validation_x))


if options.checkpoint.exists():
    completed_epoch_count, network = pickle.loads(options.checkpoint.read_bytes())
else:
    options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    completed_epoch_count = 0
    network = MLPClassifier([options.width], learning_rate_init=options.rate, alpha=options.decay)

for epoch in range(completed_epoch_count + 1, options.epochs + 1):
    network.partial_fit(x, y, classes=range(10))
    print("asktell-progress", epoch, compute_validation_loss(network))  # the worker may now send SIGTERM
    temporary_path = options.checkpoint.with_suffix(".tmp")
    temporary_path.write_bytes(pickle.dumps((epoch, network)))
    temporary_path.replace(options.checkpoint)

print(compute_validation_loss(network))
