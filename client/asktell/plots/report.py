"""The report: a self-contained HTML file with a study's figures and trials."""

from typing import TYPE_CHECKING

from asktell.plots import table, templating
from asktell.plots.panels import select_panels
from asktell.plots.snapshot import StudySnapshot
from asktell.plots.summary import build_summary

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_ROWS_PER_TABLE = 100


def render_report(study: Study, snapshot: StudySnapshot) -> str:
    definition = snapshot.definition
    sections = []
    for name, panel in select_panels(definition).items():
        for outcome in definition.objectives if "outcome" in panel.option_names else [None]:
            plot = panel.build_plot(study, snapshot, **({"outcome": outcome} if outcome else {}))
            if plot.figure or not panel.is_optional:
                suffix = f": {outcome}" if outcome and len(definition.objectives) > 1 else ""
                sections.append((name, panel.title + suffix, panel, plot))
    incomplete_trials = [trial for trial in reversed(snapshot.trials) if trial.state != "completed"]
    template = templating.create_environment().get_template("report.html")
    return template.render(
        status=snapshot.status,
        definition=definition,
        summary=build_summary(study, snapshot),
        sections=sections,
        columns=table.build_columns(definition, snapshot.status.now, snapshot.trials),
        infeasible_ids=snapshot.infeasible_ids,
        best_trials=snapshot.rank_results(definition.objective)[:_MAX_ROWS_PER_TABLE],
        incomplete_trials=incomplete_trials[:_MAX_ROWS_PER_TABLE],
        assets={name: asset.read_text(encoding="utf-8") for name, asset in templating.ASSETS.items()},
    )
