"""A token draws only on the related studies that it may read."""

import dataclasses

import pytest

import asktell

SPACE = {"x": asktell.Float(0, 1)}


def test_scoped_token_cannot_copy_another_study(auth_server, name):
    token = auth_server.token_store.create(name, "admin", [name])
    with (
        asktell.connect(auth_server.target, auth_server.tokens["admin"]) as admin,
        asktell.connect(auth_server.target, token) as scoped,
    ):
        source = admin.study(f"{name} source", space=SPACE, minimize="y")
        source.add_many([({"x": 0.2}, 1), ({"x": 0.8}, 2)])
        study = scoped.study(name, space=SPACE, minimize="y")
        with pytest.raises(asktell.Error, match="token"):
            study.update(related=[dataclasses.replace(source, connection=scoped.connection)])
        assert study.related_weights() == {}
        admin.study(name).update(related=[source])
        assert study.related_weights() == {source.name: 1}
