"""Handlers of the read-only pages."""

import io
import math
from typing import Any
from urllib.parse import quote

from starlette.responses import JSONResponse, Response

from asktell.domain import validation
from asktell.domain.records import STATES, TrialRecord
from asktell.plots import table
from asktell.plots.panels import PANELS, select_panels
from asktell.plots.report import render_report
from asktell.plots.snapshot import StudySnapshot
from asktell.plots.summary import build_summary
from asktell_server.dashboard.cache import CachedSnapshot, SnapshotCache, SnapshotKind
from asktell_server.dashboard.rendering import TEMPLATES, render_page
from asktell_server.dashboard.request_context import RequestContext
from asktell_server.dashboard.study_files import format_study_file

_PAGE_SIZE = 50
_DOWNLOAD_FORMATS = {"csv": "CSV", "xlsx": "Excel", "jsonl": "JSON Lines", "html": "Report"}


def show_studies(context: RequestContext) -> Response:
    statuses = sorted(context.client.studies(), key=lambda status: not status.live_workers)
    return render_page(
        context, "studies", statuses=statuses, can_create=context.backend.has_role(context.token, "work")
    )


class StudyViews:
    """The handlers that read one study through a shared snapshot cache."""

    def __init__(self) -> None:
        self._cache = SnapshotCache()

    def _get_cached_snapshot(self, context: RequestContext, kind: SnapshotKind) -> CachedSnapshot:
        return self._cache.get_snapshot(context.study, context.status, kind, allow_stale=context.is_polling)

    def show_overview(self, context: RequestContext) -> Response:
        """Render the overview without reading trials. The browser fetches visible figures from `/panel`."""
        definition = context.study.read_definition()
        return render_page(
            context,
            "study",
            status=context.status,
            definition=definition,
            panels=select_panels(definition),
            outcome=context.query.get("outcome"),
            trials_snapshot_status=self._get_cached_snapshot(context, "trials").status,
            model_snapshot_status=self._get_cached_snapshot(context, "model").status,
            download_formats=_DOWNLOAD_FORMATS,
        )

    def get_panel(self, context: RequestContext) -> Response:
        study, name = context.study, context.query.get("panel", "")
        if name == "advice":
            outcome = context.query.get("outcome")
            summary = self._get_cached_snapshot(context, "model").memoize(
                study, (name, outcome), lambda snapshot: build_summary(study, snapshot, outcome)
            )
            macros: Any = TEMPLATES.get_template("macros.html").module
            return JSONResponse({"html": macros.render_advice(summary) if summary else ""})
        validation.validate_member(name, PANELS, "panel", "panel")
        panel, query = PANELS[name], context.query
        options: dict[str, Any] = {key: query[key] for key in panel.option_names if key in query}
        if "columns" in options:
            options["columns"] = context.parse_query_int("columns", 1, maximum=12)

        def serialize_plot(snapshot: StudySnapshot) -> bytes:
            plot = panel.build_plot(study, snapshot, **options)
            return bytes(JSONResponse({"figure": plot.figure, "caption": plot.caption}).body)

        cached_snapshot = self._get_cached_snapshot(context, "model" if panel.has_model_query else "trials")
        body = cached_snapshot.memoize(study, (name, *options.items()), serialize_plot)
        return Response(body, media_type="application/json")

    def show_trials(self, context: RequestContext) -> Response:
        definition = context.study.read_definition()
        cached_snapshot = self._get_cached_snapshot(context, "trials")
        all_trials = cached_snapshot.memoize(context.study, "trials", lambda snapshot: snapshot.trials)
        columns = {c.key: c for c in table.build_columns(definition, context.status.now, all_trials)}
        sort_key, state = context.query.get("sort", "id"), context.query.get("state", "")
        validation.validate_member(sort_key, columns, "sort", "column")
        validation.validate_member(state, ("", *STATES), "state", "state")
        descending_keys = {"id", *(f"outcome.{name}" for name in definition.maximize)}

        def get_default_order(key: str) -> str:
            return "descending" if key in descending_keys else "ascending"

        order = context.query.get("order", get_default_order(sort_key))
        reverse_order = "ascending" if order == "descending" else "descending"
        # Pages after the first omit trials above `max_id`, so that new trials do not shift their rows.
        max_id = context.parse_query_int("max_id", 1) if "max_id" in context.query else None

        def select_trials(snapshot: StudySnapshot) -> tuple[list[TrialRecord], set[int]]:
            matching = (trial for trial in snapshot.trials[:max_id] if state in ("", trial.state))
            return columns[sort_key].sort_trials(matching, order == "descending"), snapshot.infeasible_ids

        trials, infeasible_ids = cached_snapshot.memoize(
            context.study, (sort_key, order, state, max_id), select_trials
        )
        page_count = max(math.ceil(len(trials) / _PAGE_SIZE), 1)
        page_number = min(context.parse_query_int("page", 1), page_count)
        offset = (page_number - 1) * _PAGE_SIZE
        return render_page(
            context,
            "trials",
            status=context.status,
            definition=definition,
            columns=columns.values(),
            trials=trials[offset : offset + _PAGE_SIZE],
            infeasible_ids=infeasible_ids,
            state=state,
            sort_key=sort_key,
            order=order,
            get_link_order=lambda key: reverse_order if key == sort_key else get_default_order(key),
            offset=offset,
            row_count=len(trials),
            page_number=page_number,
            page_count=page_count,
            max_id=max_id or sum(context.status.counts.values()),
            download_formats=_DOWNLOAD_FORMATS,
        )

    def download_study(self, context: RequestContext) -> Response:
        study, extension = context.study, context.query.get("format", "csv")
        validation.validate_member(extension, (*_DOWNLOAD_FORMATS, "toml"), "format", "format")
        buffer = io.BytesIO()
        if extension == "html":
            snapshot = self._get_cached_snapshot(context, "trials").load_snapshot(study)
            buffer.write(render_report(study, snapshot).encode())
        elif extension == "toml":
            buffer.write(format_study_file(study.name, study.read_definition()).encode())
        else:
            study.export_table(buffer, context.query.get("state", ()), extension)
        disposition = f"attachment; filename*=UTF-8''{quote(study.name, safe='')}.{extension}"
        return Response(
            buffer.getvalue(),
            headers={"Content-Disposition": disposition},
            media_type="application/octet-stream",
        )
