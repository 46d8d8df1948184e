from pathlib import Path

STUDY_TOML = """
name = "glaze"
maximize = "gloss"
minimize = "cost"
outcomes = ["cracks"]
constraints = ["silica + clay + tin == 1", "cracks <= 3"]
thresholds = { gloss = 20 }
guess = { silica = 0.5, clay = 0.5, kind = "clear" }
related = [[{ silica = 0.6, clay = 0.4, kind = "clear" }, 2.0], [{ silica = 0.1, clay = 0.9 }, 5.0]]
seed = 0

[space]
silica = { type = "float", low = 0, high = 1, step = 0.01 }
clay = { type = "float", low = 0, high = 1, step = 0.01 }
kind = { type = "choice", values = ["clear", "white"] }
tin = { type = "float", low = 0.01, high = 0.2, when = { kind = ["white"] } }
humidity = { type = "float", low = 20, high = 80, context = true }
"""


def test_features_combine_in_study_file_and_cli(cli):
    Path("glaze.toml").write_text(STUDY_TOML)
    cli("create", "glaze.toml")
    for humidity in range(30, 75, 5):
        (trial,) = cli("ask", "glaze", "--fixed", f"humidity={humidity}", "--json")
        params = trial["params"]
        assert params["humidity"] == humidity
        assert ("tin" in params) == (params["kind"] == "white")
        assert abs(params["silica"] + params["clay"] + params.get("tin", 0) - 1) < 1e-9
        if trial["id"] == 4:
            cli("fail", "glaze", 4, "sample was damaged")
        else:
            outcomes = {
                "gloss": 90 * params["silica"],
                "cost": 2 + params["silica"],
                "cracks": 5 * params["silica"],
            }
            cli("tell", "glaze", trial["id"], *(f"{name}={value}" for name, value in outcomes.items()))
    sources = [trial["source"] for trial in cli("trials", "glaze", "--json")]
    assert (sources[0], sources[1], sources[-1]) == ("guess", "related", "hypervolume")
    pareto_front = cli("pareto", "glaze", "--json")
    assert pareto_front
    assert all(trial["values"]["cracks"] <= 3 for trial in pareto_front)
