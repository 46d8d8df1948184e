"""The Jinja environment and static assets that the report and the dashboard share."""

from importlib.resources import files

import jinja2

from asktell.domain import formatting

ASSETS = {
    "plotly.min.js": files("plotly") / "package_data" / "plotly.min.js",
    "figures.js": files("asktell.plots") / "static" / "figures.js",
    "style.css": files("asktell.plots") / "static" / "style.css",
    "icon.svg": files("asktell.plots") / "static" / "icon.svg",
}


def create_environment(*packages: str) -> jinja2.Environment:
    """Return an autoescaping environment that loads templates from `packages`, then from `asktell.plots`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "asktell.plots")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        format_value=formatting.format_value,
        format_duration=formatting.format_duration,
        format_count="{:,}".format,
    )
    return environment
