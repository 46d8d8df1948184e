"""Uploaded files. A page returns them in hidden fields, so the server keeps no state between requests."""

import base64
import binascii
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.datastructures import UploadFile
from starlette.requests import Request

from asktell.errors import InvalidArgument
from asktell_server.dashboard.forms import Form

MAX_UPLOAD_BYTES = 16 * 2**20
"""For all files of a form together."""
MAX_BODY_BYTES = 3 * MAX_UPLOAD_BYTES  # a file, the Base64 text of the one that it replaces, and the fields
_MAX_FIELD_COUNT = 50_000


async def read_form_data(request: Request) -> dict[str, str]:
    """Return the form's fields. The file `NAME` becomes `NAME.filename` and, in Base64, `NAME.content`."""
    async with request.form(max_fields=_MAX_FIELD_COUNT, max_part_size=MAX_BODY_BYTES) as form_data:
        fields = {name: value for name, value in form_data.items() if isinstance(value, str)}
        for name, value in form_data.items():
            if isinstance(value, UploadFile) and value.filename:
                fields[f"{name}.filename"] = value.filename
                fields[f"{name}.content"] = base64.b64encode(await value.read()).decode()
    return fields


def get_filename(form: Form, name: str) -> str:
    """Return the name of the file in the field `name`, or "" if there is none."""
    return form.get_text(f"{name}.filename")


@contextmanager
def open_upload(form: Form, name: str) -> Iterator[Path]:
    """Yield the path of a temporary copy of the file in the field `name`. Errors name the user's file."""
    if not (filename := get_filename(form, name)):
        raise InvalidArgument("choose a file")
    total_length = sum(len(text) for key, text in form.data.items() if key.endswith(".content"))
    if total_length * 3 // 4 > MAX_UPLOAD_BYTES:
        form.discard_fields(f"{name}.")
        raise InvalidArgument(f"the files of a form have a limit of {MAX_UPLOAD_BYTES // 2**20} MB in all")
    try:
        content = base64.b64decode(form.data.get(f"{name}.content", ""))
    except binascii.Error, ValueError:
        raise InvalidArgument(f"{filename}: the upload is incomplete; choose the file again") from None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "upload" + "".join(re.findall(r"\.[A-Za-z]{1,10}$", filename)))
        path.write_bytes(content)
        try:
            yield path
        except InvalidArgument as error:
            raise InvalidArgument(str(error).replace(str(path), filename)) from None
