from asktell_server.dashboard.forms import hash_name


def test_form_asks_for_a_plate_with_rounded_values(http_client, empty_study):
    submit_form = http_client.load_form("/bench", empty_study)
    edits = {"How many": "6", "Wells on the plate": "24", f"shared.{hash_name('solvent')}": "on"}
    response = submit_form(edits | {"Replicates of each point": "4"}, "ask")
    assert response.status_code == 400 and "must divide" in response.text and not empty_study.trials()

    submit_form = http_client.load_form("/bench", empty_study)
    assert submit_form(edits | {"Replicates of each point": "2"}, "ask").status_code == 303
    trials = empty_study.trials()
    assert len({trial.params["solvent"] for trial in trials}) == 1
    assert [trial.params for trial in trials[::2]] == [trial.params for trial in trials[1::2]]
    assert all(trial.params["heat"] == round(trial.params["heat"], 1) for trial in trials)
    assert "well A6" in http_client.get_page("/bench", empty_study).text
