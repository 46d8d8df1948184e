"""The structure that an ask requires of its batch: shared parameters, replicates and wells."""

from collections.abc import Sequence
from dataclasses import dataclass

from asktell.domain import validation
from asktell.domain.space import Space
from asktell.domain.validation import Params
from asktell.domain.wells import COLUMN_COUNT_BY_PLATE_SIZE, WELL_METADATA_KEY, format_well
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store.rows import TrialRow
lazy from asktell_server.optimizer.policies.shared_values import BatchOptions


@dataclass(frozen=True)
class BatchLayout:
    shared_names: tuple[str, ...]
    replicate_count: int
    plate_size: int | None
    is_rounded: bool

    @classmethod
    def from_request(
        cls, request: pb.AskRequest, trial_count: int, space: Space, fixed: Params
    ) -> BatchLayout:
        shared_names = tuple(name for name in dict.fromkeys(request.shared) if name not in fixed)
        for name in shared_names:
            validation.validate_member(name, space, "shared", "parameter")
            for parent in space[name].parents:
                if parent not in shared_names and parent not in fixed:
                    raise InvalidArgument(f"shared: {name!r} depends on {parent!r}; share or fix that too")
        replicate_count = request.replicate_count if request.HasField("replicate_count") else 1
        if not replicate_count or trial_count % replicate_count:
            raise InvalidArgument(
                f"replicate_count: must divide the number of trials, {trial_count}; got {replicate_count}"
            )
        plate_size = request.plate_size if request.HasField("plate_size") else None
        if plate_size is not None:
            if plate_size not in COLUMN_COUNT_BY_PLATE_SIZE:
                expected = f"one of {list(COLUMN_COUNT_BY_PLATE_SIZE)}"
                raise validation.make_type_error("plate_size", expected, plate_size)
            if trial_count > plate_size:
                raise InvalidArgument(f"plate_size: {trial_count} trials do not fit in {plate_size} wells")
        return cls(shared_names, replicate_count, plate_size, request.rounded)

    @property
    def propagates_values(self) -> bool:
        """Whether new trials take values from the existing trials of the batch."""
        return bool(self.shared_names) or self.replicate_count > 1

    def create_options(self) -> BatchOptions | None:
        """Return None for a plain ask, so that concurrent plain asks form one batch."""
        is_plain = not (self.shared_names or self.is_rounded)
        return None if is_plain else BatchOptions(self.shared_names, self.is_rounded)

    def assign_wells(self, transaction: StudyTransaction, trials: Sequence[TrialRow]) -> None:
        if self.plate_size:
            for index, trial in enumerate(trials):
                well = format_well(index, self.plate_size)
                trial.metadata = (trial.metadata or {}) | {WELL_METADATA_KEY: well}
                transaction.save_trial(trial)


def remove_well(trial: TrialRow) -> None:
    """Remove the position that a released `trial` had on its earlier plate."""
    if trial.metadata:
        trial.metadata = {key: value for key, value in trial.metadata.items() if key != WELL_METADATA_KEY}
