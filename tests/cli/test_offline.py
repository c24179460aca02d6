import json
import subprocess
import zipfile

import polars as pl
import pytest

from tests.harness import COMMAND, environment
from tests.printed import page_texts, picture, zipped
from tests.samples import ratings

embedded = pytest.mark.parametrize("stack", ["embedded"], indirect=True, scope="session")
RUN = ("run", "ratings.csv", "--groups", 3, "--size", 4, "--method", "best-rating", "--out", "out")


@pytest.fixture
def flyerkit(tmp_path):
    ratings().write_csv(tmp_path / "ratings.csv")

    def call(*arguments, fails=False, **variables):
        options = {"cwd": tmp_path, "env": environment() | variables, "capture_output": True, "text": True}
        ended = subprocess.run([COMMAND, *map(str, arguments)], **options)
        assert bool(ended.returncode) == fails, ended.stderr
        return ended

    return call


def imported(ended):
    return {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}


def test_help_imports_nothing_heavy(flyerkit):
    modules = imported(flyerkit("--help", PYTHONPROFILEIMPORTTIME="1"))
    assert "typer" in modules and not modules & {"numpy", "polars", "pydantic", "sqlalchemy", "typst", "PIL"}


@embedded
def test_run_writes_the_two_files_that_the_service_gives(flyerkit, api, tmp_path):
    users = "user,town\nu1,Leeds\n"
    (tmp_path / "users.csv").write_text(users)
    unused = f"sqlite:///{tmp_path}/unused.sqlite"
    ended = flyerkit(*RUN, "--users", "users.csv", PYTHONPROFILEIMPORTTIME="1", FLYERKIT_DATABASE_URL=unused)
    campaign = api.built(api.dataset("ratings", ratings(), users=users), method="best-rating")
    served = {name: api.send("GET", f"{campaign}/{name}").content for name in ("flyers.csv", "mailing-list.csv")}
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == served
    assert "Wrote 3 flyers for 60 customers" in ended.stderr
    assert not imported(ended) & {"typst", "PIL", "celery"}
    assert {path.name for path in tmp_path.iterdir()} == {"ratings.csv", "users.csv", "out"}


def test_run_writes_the_printers_files(flyerkit, tmp_path):
    ratings().select("user", "item", quantity=1, price=pl.lit("7.77")).write_csv(tmp_path / "till.csv")
    (tmp_path / "items.csv").write_text("item,title\ni0,Green tea\n")
    (tmp_path / "pictures.zip").write_bytes(zipped({"i0.png": picture("green", "PNG")}))
    look = {"rules": {"pinned": ["i0"]}, "print": {"headline": "Spring"}, "item_attributes": ["image"]}
    (tmp_path / "look.json").write_text(json.dumps(look))
    command = ("run", "till.csv", "--groups", 2, "--out", "out", "--print", "--items", "items.csv")
    command += ("--pictures", "pictures.zip", "--settings", "look.json")
    assert "add --confirm-prices" in flyerkit(*command).stderr
    assert "7.77" not in page_texts((tmp_path / "out/flyers.pdf").read_bytes())[0]
    assert "7.77" in (tmp_path / "out/flyers.csv").read_text()
    with zipfile.ZipFile(tmp_path / "out/print.zip") as archive:
        assert b"7.77" not in archive.read("flyers.csv")
    assert "add --confirm-prices" not in flyerkit(*command, "--confirm-prices").stderr
    pdf = (tmp_path / "out/flyers.pdf").read_bytes()
    assert all(wanted in page_texts(pdf)[0] for wanted in ("7.77", "Green tea", "Spring"))
    with zipfile.ZipFile(tmp_path / "out/print.zip") as archive:
        assert {path.name for path in (tmp_path / "out").iterdir()} == {*archive.namelist(), "print.zip"}
        assert archive.read(archive.namelist()[-1]) in pdf


@embedded
@pytest.mark.thorough
def test_evaluate_gives_the_services_figures(flyerkit, api):
    command = ("evaluate", "ratings.csv", "--method", "predict-and-cluster", "--groups", 3, "--folds", 2)
    settings = {"methods": ["predict-and-cluster"], "groups": [3], "folds": 2}
    served = api.result(api.call("POST", f"/datasets/{api.dataset('ratings', ratings())}/evaluations", settings))
    assert json.loads(flyerkit(*command, "--json").stdout)["rows"] == served["rows"]
    assert f"{served['rows'][0]['rmse']:.4f}" in flyerkit(*command).stdout


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("run", "empty.csv", *RUN[2:]), "The file is empty"),
        ((*RUN, "--groups", 0), "groups: Input should be greater than or equal to 1"),
        ((*RUN, "--confirm-prices"), "Add --print"),
        (("evaluate", "ratings.csv", "--method", "guess"), "best-rating"),
    ],
)
def test_bad_input_gets_one_line(flyerkit, tmp_path, arguments, reason):
    (tmp_path / "empty.csv").touch()
    stderr = flyerkit(*arguments, fails=True).stderr
    last = stderr.splitlines()[-1]
    assert last.startswith("Error: ") and reason in last and "Traceback" not in stderr
    assert not list(tmp_path.glob("out/*"))
