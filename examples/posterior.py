"""Plot the posterior of D = {(0, 0), (1, 1)} under three settings, and as sampled points are added.

python examples/posterior.py [posterior.html]
"""

import sys
import tempfile

from plotly.subplots import make_subplots

import asktell

SETTINGS = [(1.0, 0.1), (1.0, 0.0), (0.1, 0.1)]  # lengthscale, noise
RESULT_COUNTS = [2, 3, 5, 9]
GRID = [step / 100 for step in range(-200, 201)]
POINTS = [{"x": x} for x in GRID]


def plot_posterior(figure, study, **subplot):
    """Add the 95% credible band, the posterior mean and the observations to `figure`."""
    predictions, trials = study.predict(POINTS, level=0.95), study.trials("completed")
    band = [prediction.high for prediction in predictions]
    band += [prediction.low for prediction in reversed(predictions)]
    figure.add_scatter(
        x=GRID + GRID[::-1], y=band, fill="toself", fillcolor="#cfe0f5", mode="none", **subplot
    )
    figure.add_scatter(
        x=GRID, y=[prediction.mean for prediction in predictions], line_color="#1f5fb0", **subplot
    )
    x, y = [trial.params["x"] for trial in trials], [trial.value for trial in trials]
    figure.add_scatter(x=x, y=y, mode="markers", marker_color="black", **subplot)


def main(path="posterior.html"):
    titles = [
        f"ℓ = {lengthscale:g}, σ₀ = {noise:g}: {result_count} results"
        for lengthscale, noise in SETTINGS
        for result_count in RESULT_COUNTS
    ]
    figure = make_subplots(len(SETTINGS), len(RESULT_COUNTS), shared_yaxes="all", subplot_titles=titles)
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/posterior.db") as client:
        for row, (lengthscale, noise) in enumerate(SETTINGS, 1):
            model = asktell.GP(
                kernel="squared_exponential", mean=0, amplitude=1, lengthscale=lengthscale, noise=noise
            )
            study = client.study(
                f"row {row}", space={"x": asktell.Float(-2, 2)}, maximize="y", model=model, seed=1
            )
            study.add_many([({"x": 0}, 0), ({"x": 1}, 1)])
            for result_count in range(RESULT_COUNTS[0], RESULT_COUNTS[-1] + 1):
                if result_count in RESULT_COUNTS:
                    plot_posterior(figure, study, row=row, col=RESULT_COUNTS.index(result_count) + 1)
                # There is no objective function, so the value is sampled from the posterior.
                trial = study.ask()
                trial.tell(study.sample([trial.params], seed=result_count)[0][0])
    figure.update_layout(template="simple_white", showlegend=False, height=800).write_html(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
