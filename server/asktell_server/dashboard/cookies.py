"""The login cookie, which stores the user's token.

Browsers send a cookie to every port of a host, including those of other operating-system users. So the
cookie of the server's owner is encrypted, and is decrypted only on the owner's connections. Its key derives
from the token's stored digest, so a login stays valid across restarts and servers.
"""

import base64
import hmac
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from asktell_server.transport.http_server import get_peer
from asktell_server.transport.token_store import hash_token

_MAX_AGE_SECONDS = 30 * 86_400
_ENCRYPTED_PREFIX = "owner."


def read_token(request: Request, list_digests: Callable[[], Iterable[str]]) -> str | None:
    value = request.cookies.get(_get_cookie_name(request))
    if not value or not value.startswith(_ENCRYPTED_PREFIX):
        return value
    if get_peer(request.scope).is_owner():
        ciphertext = value.removeprefix(_ENCRYPTED_PREFIX).encode()
        for token_digest in list_digests():
            with suppress(InvalidToken):
                return _create_cipher(token_digest).decrypt(ciphertext).decode()
    return None


def write_token(request: Request, response: Response, token: str) -> None:
    value = token
    if get_peer(request.scope).is_owner():
        ciphertext = _create_cipher(hash_token(token)).encrypt(token.encode())
        value = _ENCRYPTED_PREFIX + ciphertext.decode()
    _set_cookie(request, response, value, _MAX_AGE_SECONDS)


def delete_token(request: Request, response: Response) -> None:
    _set_cookie(request, response, "", 0)


def _set_cookie(request: Request, response: Response, value: str, max_age_seconds: int) -> None:
    is_secure = request.headers.get("origin", "").startswith("https:") or request.url.is_secure
    # Without Path, a browser limits the cookie to the directory of the URL, which is a proxy's path prefix.
    response.set_cookie(
        _get_cookie_name(request),
        value,
        max_age_seconds,
        path=None,
        secure=is_secure,
        httponly=True,
        samesite="lax",
    )


def _get_cookie_name(request: Request) -> str:
    """Include the port, so that dashboards on one host do not overwrite each other's cookie."""
    return "asktell" + "".join(re.findall(r":(\d+)$", request.headers.get("host", "")))


def _create_cipher(token_digest: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(token_digest.encode(), b"login cookie", "sha256")))
