"""The worker loop of `study.optimize` and `asktell run`, which differ only in their `Evaluator`."""
