"""A point that is promoted to a higher fidelity keeps its `key`, by which a worker finds its checkpoint."""

import math

from asktell.domain.validation import Params
from asktell.serialization import pb
from asktell_server.service.transaction import StudyTransaction


def resolve_promotion(
    transaction: StudyTransaction, params: Params, promoted_id: int | None
) -> tuple[Params, str]:
    """Return the exact parameters and the key of trial `promoted_id`, at the fidelity of `params`.

    Return `params` and no key if that trial is another point: the optimizer's coordinates include neither
    a pool's identifiers nor the rounding of an ask.
    """
    if promoted_id is None:
        return params, ""
    definition, trial = transaction.definition, transaction.get_trial(pb.TrialRequest(trial=promoted_id))
    promoted = definition.migrate_params(trial.params) | {n: params[n] for n in definition.highest_fidelity}
    is_same = promoted.keys() == params.keys() and all(_is_close(params[n], promoted[n]) for n in params)
    return (promoted, trial.key) if is_same else (params, "")


def _is_close(a: object, b: object) -> bool:
    return a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-11))
