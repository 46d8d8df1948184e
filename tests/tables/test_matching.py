import pytest

from asktell.tables import importer
from tests.tables.helpers import HEADER, assert_rejected, edit_export, import_text, list_values


def format_table(*results):
    return HEADER + "".join(f"{temperature},DMF,{value}\n" for temperature, value in results)


@pytest.mark.parametrize("options", [{}, {"correct": True}, {"replicates": True}])
@pytest.mark.parametrize("change", [{"value": 6}, {"params": {"temp": 90}}])
def test_old_table_neither_reverts_nor_repeats_corrected_result(study, change, options):
    import_text(study, text := format_table((50, 5)))
    study.trial(1).correct(**change)
    assert_rejected(study, text, "row 2.*trial 1", **options)


def test_correction_to_replicate_value_does_not_shift_rows(study):
    import_text(study, text := format_table((50, 1), (50, 2), (50, 3)))
    study.trial(1).correct(2)
    assert_rejected(study, text, "row 2.*trial 1 has since a correction", correct=True)
    assert import_text(study, format_table((50, 2), (50, 2), (50, 3))).unchanged == 3


@pytest.mark.parametrize("correct", [False, True])
@pytest.mark.parametrize("edited_row", [(65, 2), (65, 9)])
def test_edited_parameter_is_not_new_result(study, edited_row, correct):
    import_text(study, format_table((50, 1), (60, 2)))
    assert_rejected(study, format_table((50, 1), edited_row), "row 3.*edit of trial 2", correct=correct)


def test_edits_are_detected_in_table_that_grew_row_by_row(study):
    import_text(study, format_table((50, 1)))
    import_text(study, format_table((50, 1), (60, 2)))
    assert_rejected(study, format_table((50, 1), (65, 2)), "edit of trial 2")
    assert_rejected(study, format_table((50, 1), (60, 3)), "--correct")


def test_two_edited_replicates_are_ambiguous(study):
    import_text(study, format_table((50, 1), (50, 2)))
    assert_rejected(study, format_table((50, 3), (50, 4)), "may be a new result or an edit", correct=True)


def test_replicates_keeps_equal_measurement(study):
    import_text(study, format_table((50, 1), (60, 2)))
    import_text(study, format_table((50, 1), (60, 3)), replicates=True)
    assert list_values(study) == [1, 2, 1, 3]


def test_replicates_does_not_duplicate_earlier_table(study):
    import_text(study, text := format_table((50, 1), (60, 2), (70, 3)))
    for copy in (text, format_table((50, 1), (60, 2), (70, 4))):
        assert_rejected(study, copy, "repeat an earlier import", replicates=True)
    import_text(study, text + "70,DMF,3\n", replicates=True)
    assert list_values(study) == [1, 2, 3, 3]


@pytest.mark.parametrize("dropped_columns", [[], ["state"], ["id", "uid"]])
def test_pending_trials_of_another_study_are_rejected(study, create_study, dropped_columns):
    (other := create_study()).ask()
    frame = edit_export(other, {"yield": 5}).drop(columns=dropped_columns)
    assert_rejected(study, frame, "no trial")


def test_state_that_would_discard_trial_is_rejected(study):
    study.ask_batch(2)[0].tell(4)
    assert_rejected(study, edit_export(study, {"state": "withdrawn"}), "trial 1 is completed")
    assert_rejected(study, edit_export(study, {}, {"state": "cancelled"}), "trial 2 is running")
    assert_rejected(study, edit_export(study, {}, {"state": "cancelled", "yield": 1}), "trial 2 is running")


@pytest.mark.parametrize("correct", [False, True])
def test_old_table_does_not_replace_newer_note(study, correct):
    import_text(study, text := "temp,solvent,yield,note\n50,DMF,1,clear\n")
    study.trial(1).annotate("cloudy after a day")
    assert_rejected(study, text, "column 'note'.*cloudy after a day", correct=correct)
    study.import_table(edit_export(study, {"note": "cloudy"}))
    assert (study.trial(1).note, study.trial(1).revision) == ("cloudy", 1)


def test_changed_noise_needs_correct(study):
    import_text(study, text := "temp,solvent,yield,yield noise\n50,DMF,1,0.5\n")
    assert_rejected(study, edited := text.replace("0.5", "0.2"), "column 'yield noise'.*--correct")
    import_text(study, edited, correct=True)
    assert study.trial(1).noise == {"yield": 0.2}


def test_export_cannot_correct_trial_that_changed_since(study):
    study.ask().tell(1)
    stale_frame = edit_export(study, {"yield": 3})
    study.trial(1).correct(2)
    assert_rejected(study, stale_frame, "row 0: trial 1 has changed", correct=True)
    study.import_table(edit_export(study, {"yield": 1}), correct=True)
    assert list_values(study) == [1]


def test_correction_during_import_is_kept(study, monkeypatch):
    study.ask().tell(1)
    store_results = importer.ImportPlan.store_results

    def correct_then_store(plan, trial_count):
        study.trial(1).correct(2)
        return store_results(plan, trial_count)

    monkeypatch.setattr(importer.ImportPlan, "store_results", correct_then_store)
    with pytest.raises(importer.Conflict, match="trial 1 has changed"):
        import_text(study, "id,yield,purity\n1,1,0.9")
    assert study.trial(1).values == {"yield": 2}
