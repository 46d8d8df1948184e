"""Commands that query the surrogate model."""

import shlex

import click

from asktell.cli.argument_parsing import parse_params
from asktell.cli.context import (
    CliContext,
    fixed_option,
    register_command,
    study_argument,
)
from asktell.cli.output import format_table
from asktell.domain import formatting
from asktell.errors import InvalidArgument

_outcome_option = click.option("--outcome", help="The outcome to query.  [default: the first objective]")
_level_option = click.option(
    "--level", type=float, default=0.9, show_default=True, help="The probability level of the interval."
)
_sample_count_option = click.option(
    "-n", "sample_count", default=10, show_default=True, help="The number of posterior samples."
)
_seed_option = click.option("--seed", default=0, help="The random seed of the samples.")


@register_command()
@study_argument
@click.argument("point", nargs=-1, required=True, metavar="NAME=VALUE...")
@_outcome_option
@_level_option
def predict(
    context: CliContext, study_reference: str, point: tuple[str, ...], outcome: str | None, level: float
) -> None:
    """Predict the result at a point."""
    study = context.get_study(study_reference)
    definition = study.definition
    (prediction,) = study.predict([parse_params(definition.space, point, "point")], outcome, level)
    name = formatting.escape_control_characters(outcome or definition.objective)
    interval = f"{level * 100:g}% interval {prediction.low:.6g} to {prediction.high:.6g}"
    interval += ", an extrapolation" if prediction.is_extrapolation else ""
    context.print_result(prediction, f"{name}={prediction.mean:.6g} ± {prediction.sd:.3g} ({interval})")


@register_command()
@study_argument
@fixed_option
@_outcome_option
@_level_option
@click.option(
    "--weight",
    "weights",
    type=(str, float),
    multiple=True,
    metavar="OBJECTIVE NUMBER",
    help="The weight of an objective in the trade-off.  [default: 1]",
)
def recommend(
    context: CliContext,
    study_reference: str,
    weights: tuple[tuple[str, float], ...],
    fixed: tuple[str, ...],
    outcome: str | None,
    level: float,
) -> None:
    """Show the point with the best predicted result, or a trade-off among several objectives."""
    study = context.get_study(study_reference)
    recommendation = study.recommend(
        parse_params(study.definition.space, fixed, "fixed"), outcome, level, weights=dict(weights)
    )
    context.print_result(recommendation, str(recommendation))


@register_command()
@study_argument
@click.argument("points", nargs=-1, required=True, metavar="'NAME=VALUE ...'...")
@_sample_count_option
@_seed_option
@_outcome_option
def sample(
    context: CliContext,
    study_reference: str,
    points: tuple[str, ...],
    sample_count: int,
    seed: int,
    outcome: str | None,
) -> None:
    """Sample functions from the posterior, and print their values at the points, one row each."""
    study = context.get_study(study_reference)
    space = study.definition.space
    try:
        point_arguments = list(map(shlex.split, points))
    except ValueError as error:
        raise InvalidArgument(f"points: {error}") from None
    paths = study.sample(
        [parse_params(space, point, "points") for point in point_arguments], sample_count, outcome, seed
    )
    context.print_result(paths, lambda: format_table(points, paths))


@register_command()
@study_argument
@_sample_count_option
@_seed_option
@fixed_option
@_outcome_option
def optimum(
    context: CliContext,
    study_reference: str,
    sample_count: int,
    seed: int,
    fixed: tuple[str, ...],
    outcome: str | None,
) -> None:
    """Show the optima of functions sampled from the posterior."""
    study = context.get_study(study_reference)
    optima = study.optimum(sample_count, parse_params(study.definition.space, fixed, "fixed"), outcome, seed)
    context.print_result(
        optima,
        lambda: format_table(
            ["value", "point"], ([item.value, formatting.format_named_values(item.params)] for item in optima)
        ),
    )


@register_command()
@study_argument
@click.argument("value", type=float)
@fixed_option
@_outcome_option
def chance(
    context: CliContext, study_reference: str, value: float, fixed: tuple[str, ...], outcome: str | None
) -> None:
    """Show the probability that the optimum is better than VALUE. Put -- before a negative VALUE."""
    study = context.get_study(study_reference)
    probability = study.chance_to_beat(value, parse_params(study.definition.space, fixed, "fixed"), outcome)
    context.print_result(
        {"probability": probability},
        f"The probability that the optimum is better than {value:g} is {probability:.0%}.",
    )


@register_command()
@study_argument
@_outcome_option
def importances(context: CliContext, study_reference: str, outcome: str | None) -> None:
    """Show the importance of each parameter."""
    importance_by_name = context.get_study(study_reference).importances(outcome)
    rows = (
        [name, f"{importance:4.0%}", "█" * round(30 * importance)]
        for name, importance in importance_by_name.items()
    )
    context.print_result(importance_by_name, lambda: format_table(["parameter", "importance", ""], rows))


@register_command()
@study_argument
def related(context: CliContext, study_reference: str) -> None:
    """Show the learned weight of each related study."""
    weights = context.get_study(study_reference).related_weights()
    rows = [[name, f"{weight:5.2f}"] for name, weight in weights.items()]
    text = format_table(["related study", "weight"], rows) if rows else "The study has no related studies."
    context.print_result(weights, text)


@register_command()
@study_argument
@_outcome_option
@_level_option
def check(context: CliContext, study_reference: str, outcome: str | None, level: float) -> None:
    """Check the model by leave-one-out cross-validation."""
    model_check = context.get_study(study_reference).check(outcome, level)
    context.print_result(model_check, str(model_check))


@register_command()
@study_argument
@click.option("--gain", type=float, help="The minimum improvement that justifies more trials.")
def advice(context: CliContext, study_reference: str, gain: float | None) -> None:
    """Evaluate the stopping criterion."""
    stopping_advice = context.get_study(study_reference).advice(gain)
    context.print_result(stopping_advice, str(stopping_advice))
