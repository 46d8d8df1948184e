"""The handler of the page that predicts a point, recommends one, and queues it."""

from contextlib import suppress

from starlette.responses import Response

from asktell.domain.query_results import Prediction
from asktell.domain.validation import Params
from asktell.errors import NotFound
from asktell_server.dashboard.forms import Field, Form, hash_name
from asktell_server.dashboard.point_form import build_point_fields, parse_point
from asktell_server.dashboard.rendering import redirect_with_notice, render_form_page
from asktell_server.dashboard.request_context import RequestContext


def handle_prediction(context: RequestContext) -> Response:
    """The action "recommend" replaces the point's fields; "predict" and "queue" read them."""
    study, form = context.study, Form(dict(context.form_data))
    definition, action = study.read_definition(), form.get_text("action")
    weighted_names = definition.objectives if len(definition.objectives) > 1 else ()
    weight_fields = {
        name: Field(f"weight.{hash_name(name)}", f"Weight of {name}", "1") for name in weighted_names
    }
    point: Params = {}
    if action == "recommend":
        weights, fixed = {}, {}
        for name, field in weight_fields.items():
            with form.capture_error(field.name):
                weights[name] = form.parse_number(field.name)
        for name, field in build_point_fields(definition, {}).items():
            if definition.space[name].context:
                with form.capture_error(field.name):
                    fixed[name] = form.parse_parameter(field, definition.space[name])
        if not form.errors:
            with form.capture_error("model"):
                point = study.recommend(fixed, weights=weights).params
                form.discard_fields("point.")
    elif action:
        point = parse_point(form, definition)
    if action == "queue" and not form.errors:
        with form.capture_error("model"):
            study.enqueue(point)
            return redirect_with_notice(context, "bench", "queued")
    predictions: dict[str, Prediction | None] = {}
    if form.errors:
        form.errors[""] = "That did not work. See below."
    elif point:
        predictions = dict.fromkeys(definition.outcome_names)
        for name in predictions:
            with suppress(NotFound):  # the outcome has no results yet
                (predictions[name],) = study.predict([point], name)
    return render_form_page(
        context,
        "prediction",
        form,
        definition=definition,
        point_fields=build_point_fields(definition, point).values(),
        weight_fields=weight_fields.values(),
        predictions=predictions,
        is_suggestible=not predictions or definition.can_suggest(point),
    )
