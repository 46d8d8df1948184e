"""The tokens of a restored backup need the operator's confirmation."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

import asktell
from tests.harness import ASKTELL, Server, find_postgres_bin_directory


@pytest.mark.parametrize("method", ["sqlite-rename", "sqlite-overwrite", "pg_dump"])
def test_restored_backup_does_not_reactivate_revoked_token(method, request, cli, tmp_path):
    target = request.getfixturevalue("postgres").create_database() if method == "pg_dump" else "asktell.db"
    leaked_token, valid_token = (
        cli("token", "create", name, "--target", target, "--json")["token"] for name in ("leaked", "valid")
    )
    backup = tmp_path / "backup.db"
    if method == "pg_dump":
        subprocess.run([find_postgres_bin_directory() / "pg_dump", "-Fc", "-f", backup, target], check=True)
    else:
        subprocess.run([*ASKTELL, "backup", backup], check=True)
    cli("token", "revoke", "leaked", "--target", target)
    if method == "pg_dump":
        subprocess.run(
            [find_postgres_bin_directory() / "pg_restore", "--clean", "-d", target, backup], check=True
        )
    elif method == "sqlite-overwrite":
        shutil.copy(backup, target)
    else:
        target = backup

    def list_unconfirmed_tokens():
        rows = cli("token", "list", "--target", target, "--json")
        return [row["name"] for row in rows if row["needs_confirmation"]]

    with Server(target) as server:
        assert "'other'" in cli("token", "confirm", "valid", "other", "--target", target, exit_code=1)
        assert list_unconfirmed_tokens() == ["leaked", "valid"]
        cli("token", "confirm", "valid", "--target", target)
        assert list_unconfirmed_tokens() == ["leaked"]
        with asktell.connect(server.target, valid_token) as client:
            assert client.studies() == []
        with pytest.raises(asktell.PermissionDenied, match="asktell token confirm leaked"):
            asktell.connect(server.target, leaked_token)


def test_schema_0001_token_needs_confirmation_only_after_restore(cli):
    cli("token", "create", "lab")
    with closing(sqlite3.connect("asktell.db", autocommit=True)) as connection:
        connection.execute("UPDATE asktell_tokens SET instance_id = NULL")
    assert not cli("token", "list", "--json")[0]["needs_confirmation"]
    cli("backup", "copy.db")
    assert cli("token", "list", "--target", "copy.db", "--json")[0]["needs_confirmation"]
