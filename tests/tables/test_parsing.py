import csv
import io
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import asktell
from tests.tables.helpers import HEADER, assert_rejected, import_text, list_values, write_csv

PROPERTY_SETTINGS = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Temp [°C],Solvent,Yield %\n50,DMF,12.5 %\n60,DMF,40", [12.5, 40]),
        ("temp / °C,solvent,yield (fraction)\n50,DMF,7%", [0.07]),
        (HEADER + "°C,,mol/L\nfloat,text,float\n50,DMF,1\n" + HEADER + "60,DMF,2", [1, 2]),
        (HEADER + "".join(f"50,DMF,{cell}\n" for cell in ["N/A", "—", "tbd", "Pending", "?", "3"]), [3]),
        ("temp;solvent;yield\n50.5;DMF;1.250", [1.25]),
        ("temp;solvent;yield\n1.050,5;DMF;1.250", [1250]),
        (HEADER + "50,DMF,1.250", [1.25]),
        ("temp,solvent,yield,note\n50,DMF,1,mean of three injections", [1]),
        ("state,temp,solvent,yield\nCanceled,50,DMF,1\nstopped,50,DMF,2\ndone,50,DMF,3", [3]),
        ("Status,temp,solvent,yield\ncancelled,50,DMF,1\nfailed,50,DMF,", [None]),
        pytest.param("temp,solvent,yield,spectrum\n50,DMF,1," + "7" * 200_000, [1], id="long cell"),
    ],
)
def test_table_is_read_correctly(study, text, expected):
    import_text(study, text)
    assert list_values(study) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("temp;solvent;yield\n50;DMF;800\n60;DMF;3.100", "row 3, column 'yield'.*3.1 or 3100.*--decimal"),
        ("temp\tsolvent\tyield\n60\tDMF\t3.100", "--decimal"),
        (HEADER + "50,DMF,81%", "81% may be 81 or 0.81"),
        ("temp (K),temp (°C),solvent,yield\n323,50,DMF,1", "duplicates column 'temp .K.'"),
        (HEADER + "50 °C,DMF,80 g\n60,DMF,2", "row 2, column 'yield'"),
        (HEADER + "hot,DMF,good\n60,DMF,2", "row 2, column 'yield'"),
        ("id,temp,solvent,yield\n1,50,DMF,1\nAverage (n=1),50,DMF,1", "row 3, column 'id'.*summary row"),
        ("run," + HEADER + "1,50,DMF,1\n2,60,DMF,2\nBest,60,DMF,2", "row 4, column 'run'.*summary row"),
        (",temp,solvent,yield\n,50,DMF,1\nStd. dev.,50,DMF,1", "summary row"),
        ("temp,solvent,yield,note\n50,DMF,1,\n50,DMF,1,TOTAL", "summary row"),
        ("state,temp,solvent,yield\naborted,50,DMF,1", "row 2, column 'state': 'aborted'"),
        ("state,temp,solvent,yield\nrunning,50,DMF,1", "row 2, column 'state'.*matches no trial"),
        pytest.param(
            "temp,solvent,yield,note\n50,DMF,1," + "x" * 200_000, "note: 200,000 char", id="long note"
        ),
    ],
)
def test_ambiguous_table_is_rejected(study, text, message):
    assert_rejected(study, text, message)


def test_ignore_exempts_labels_but_not_row_numbers_from_summary_check(study):
    assert_rejected(study, "run," + HEADER + "1,50,DMF,1\nMean,50,DMF,1", "summary row", ignore="run")
    assert (
        import_text(study, "operator," + HEADER + "Ada,50,DMF,1\nMax,60,DMF,2", ignore="operator").added == 2
    )


def test_column_unit_must_match_parameter_unit(create_study):
    study = create_study(space={"temp (K)": asktell.Float(0, 500)})
    assert_rejected(study, "temp (°C),yield\n50,1", "'temp .K.' is missing")


def test_placeholder_is_valid_only_for_inactive_parameter(create_study):
    space = {"base": asktell.Choice(["none", "DBU"]), "amount": asktell.Float(1, 3, when={"base": ["DBU"]})}
    import_text(study := create_study(space=space), "base,amount,yield\nnone,-,1")
    assert study.trial(1).params == {"base": "none"}
    assert_rejected(study, f"uid,base,yield\n{study.ask().uid},-,2", "column 'base'")


@PROPERTY_SETTINGS
@given(
    numbers=st.lists(st.decimals(-99_999, 99_999, places=3), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]),
)
def test_localized_numbers_are_exact_or_need_decimal_mark(create_study, numbers, separator, marks):
    study, text = create_study(), io.StringIO()
    translation = str.maketrans({".": marks[0], ",": marks[1]})
    rows = [[50, "DMF", f"{number.normalize():,f}".translate(translation)] for number in numbers]
    csv.writer(text, delimiter=separator).writerows([["temp", "solvent", "yield"], *rows])
    is_documented_default = separator == "," and marks == (",", ".")  # a comma-separated 1.200 is 1.2
    try:
        import_text(study, text.getvalue(), decimal="," if is_documented_default else None)
    except asktell.InvalidArgument as error:
        assert "--decimal" in str(error)
        import_text(study, text.getvalue(), decimal=marks[0])
    assert list_values(study) == list(map(float, numbers))


@PROPERTY_SETTINGS
@given(
    results=st.lists(
        st.tuples(
            st.floats(20, 2000) | st.just(20.125),
            st.floats(allow_nan=False, allow_infinity=False) | st.just(1.125),
            st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"]), max_size=8).map(
                lambda text: f"{text}."
            ),
        ),
        min_size=1,
        max_size=4,
    ),
    suffix=st.sampled_from(["csv", "tsv", "xlsx", "jsonl"]),
)
def test_export_and_import_round_trip(create_study, results, suffix):
    source, copy = create_study(), create_study()
    for temperature, value, note in results:
        source.add({"temp": temperature, "solvent": "toluène"}, value).annotate(note)
    source.export_table(path := f"{source.name}.{suffix}")
    copy.import_table(path)
    assert [(trial.params["temp"], trial.value, trial.note) for trial in copy.trials()] == results
    assert source.import_table(path).unchanged == copy.import_table(path).unchanged == len(results)


def draft_space(cli, lines, *options):
    return tomllib.loads(cli("init", write_csv("\n".join(lines)), "--maximize", "yield", *options))["space"]


def test_init_excludes_redundant_columns(cli):
    bases = [
        ("DBU", "6674-22-2", 13.5, "amine"),
        ("TEA", "121-44-8", 10.7, "amine"),
        ("KOH", "1310-58-3", 15, "salt"),
    ]
    rows = [f"{','.join(map(str, base))},{t},{t + 273},{t / 9:.1f}" for base in bases for t in (30, 60)]
    assert list(draft_space(cli, ["base,cas,pKa,class,T (°C),T (K),Yield (%)", *rows])) == ["base", "T (°C)"]


def test_init_skips_subheaders_placeholders_and_ignored_columns(cli):
    lines = [
        "time,lot,status,yield",
        "-,,,-",
        "min,,,%",
        "5,a,done,10",
        "20,b,done,NA",
        "12,a,failed,",
        "7,b,done,30",
        "```",
    ]
    assert draft_space(cli, lines, "--ignore", "lot") == {"time": {"type": "int", "low": 5, "high": 20}}


@pytest.mark.parametrize(
    ("last_row", "message"), [("Total,9", "summary row"), ("d,NA", "has no value"), ("d,1.200", "--decimal")]
)
def test_pool_with_ambiguous_row_is_rejected(cli, last_row, message):
    write_csv(f"ligand,angle\na,2\nb,3\nc,4\n{last_row}".replace(",", ";"))
    Path("study.toml").write_text('name = "s"\nmaximize = "y"\npool = "table.csv"\n')
    assert message in cli("create", "study.toml", exit_code=1)
