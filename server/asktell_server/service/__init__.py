"""The business logic of studies and trials. Every transport dispatches its requests to `Service.call`."""

import gc
import logging
import secrets
import traceback
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from asktell.errors import Error, Unavailable
from asktell_server.service.context import ServiceContext
from asktell_server.service.handlers import (
    ask,
    model_queries,
    reports,
    studies,
    tell,
    trial_lifecycle,
    trial_queries,
)
from asktell_server.service.request_limits import check_request_size

log = logging.getLogger(__name__)

HANDLERS: dict[str, Callable[[ServiceContext, Any], Message]] = {
    "Hello": studies.get_database_identity,
    "OpenStudy": studies.open_study,
    "GetStudy": studies.get_study,
    "GetDefinition": studies.get_definition,
    "ListStudies": studies.list_studies,
    "UpdateStudy": studies.update_study,
    "DeleteStudy": studies.delete_study,
    "Ask": ask.assign_trials,
    "Tell": tell.tell_result,
    "Fail": tell.fail_trial,
    "Withdraw": tell.withdraw_result,
    "AddResults": tell.add_results,
    "AbandonAsk": trial_lifecycle.abandon_ask,
    "Release": trial_lifecycle.release_trial,
    "Cancel": trial_lifecycle.cancel_trial,
    "Enqueue": trial_lifecycle.enqueue_point,
    "Renew": trial_lifecycle.renew_leases,
    "Annotate": trial_lifecycle.annotate_trial,
    "Report": reports.report_value,
    "ListCurves": reports.list_curves,
    "GetTrial": trial_queries.get_trial,
    "ListTrials": trial_queries.list_trials,
    "ListRevisions": trial_queries.list_revisions,
    "Best": trial_queries.get_best_trial,
    "Pareto": trial_queries.get_pareto_front,
    "Predict": model_queries.predict_outcome,
    "Sample": model_queries.sample_paths,
    "Recommend": model_queries.recommend_point,
    "SampleOptima": model_queries.sample_optima,
    "ChanceToBeat": model_queries.estimate_probability_to_beat,
    "GetImportances": model_queries.get_importances,
    "GetRelatedWeights": model_queries.get_related_weights,
    "CheckModel": model_queries.check_model,
    "Advise": model_queries.get_stopping_advice,
}


class Service(ServiceContext):
    def call(self, method: str, request: Message) -> Message:
        """Run the handler of the RPC `method`, and return its response.

        Any exception but `asktell.Error` is logged, and replaced by an `Error` with only an incident ID.
        """
        self.active_calls.add(1)
        try:
            check_request_size(request)
            return HANDLERS[method](self, request)
        except Unavailable as error:
            log.info("unavailable", extra={"method": method, "cause": str(error)})
            raise
        except Error:
            raise
        except Exception as error:
            incident_id = secrets.token_hex(4)
            log.exception("internal error", extra={"method": method, "incident": incident_id})
            raise Error(f"internal error; the service's log has it as incident {incident_id}") from error
        except BaseException as interrupt:
            # KeyboardInterrupt can arrive before a transaction or cursor is closed. A notebook retains the
            # traceback, whose frames would keep the database locked, so their local variables are cleared.
            traceback.clear_frames(interrupt.__traceback__)
            gc.collect()
            raise
        finally:
            self.active_calls.add(-1)
