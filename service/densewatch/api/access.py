"""Who may do what: tokens, and the checks that keep other sites' pages out."""

import hmac
import re
from enum import IntEnum
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from densewatch.api.options import ApiOptions
from densewatch.errors import SettingsError
from densewatch.setting_files import read_setting_file


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Access:
    """Without tokens every local program may do anything. With either token set, data needs a token."""

    def __init__(self, options: ApiOptions) -> None:
        read = _token("read-token", options.read_token, options.read_token_file)
        write = _token("write-token", options.write_token, options.write_token_file)
        if read is not None and read == write:
            raise SettingsError("the read and write tokens are the same: give each its own value")
        self._tokens = {right: token for right, token in ((Right.READ, read), (Right.WRITE, write)) if token}
        if not self._tokens and not _is_loopback(options.host):
            raise SettingsError(
                f"the API will not listen on {options.host or 'every address'} without a token: set "
                "--read-token-file (and --write-token-file to allow changes), or use --host 127.0.0.1"
            )
        self._public = urlsplit(options.public_url or "")

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens)

    @property
    def read_only(self) -> bool:
        return self.has_tokens and Right.WRITE not in self._tokens

    def right_of(self, headers: Headers) -> Right:
        if not self._tokens:
            return Right.WRITE
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            for right, token in self._tokens.items():
                if hmac.compare_digest(offered.strip().encode("latin-1"), token):
                    return right
        return Right.NONE

    def require(self, needed: Right, held: Right) -> None:
        if held >= needed:
            return
        if held is Right.NONE:
            message = "send a valid token in the header 'Authorization: Bearer <token>'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if Right.WRITE in self._tokens:
            raise HTTPException(403, "this needs the write token")
        raise HTTPException(403, "this API is read-only: start it with --write-token-file to allow changes")

    def refuse_other_sites(self, headers: Headers, *, may_be_linked: bool) -> None:
        host = headers.get("host", "localhost").lower()
        # After DNS rebinding a hostile page is same-origin, but it still sends its own name, and no token.
        name = re.sub(r":\d*$", "", host).strip("[]")
        if not self._tokens and not _is_loopback(name) and name != self._public.hostname:
            raise HTTPException(
                403, "without a token the API answers only to localhost: set a token, or --public-url"
            )
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site is not None:
            followed_link = may_be_linked and headers.get("sec-fetch-dest") == "document"
            foreign = site not in ("same-origin", "none") and not followed_link
        else:
            own = {f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}"}
            foreign = origin is not None and origin.lower() not in own
        if foreign:
            raise HTTPException(403, "pages of other origins may not use this API")


def _token(setting: str, value: SecretStr | None, file: Path | None) -> bytes | None:
    if value is not None and file is not None:
        raise SettingsError(f"set --{setting} or --{setting}-file, not both")
    if file is not None:
        token = read_setting_file(f"--{setting}-file", file).strip()
    elif value is not None:
        token = value.get_secret_value().strip()
    else:
        return None
    if not re.fullmatch(r"[!-~]+", token):
        raise SettingsError(
            f"the {setting} is empty or holds spaces or non-ASCII text: make one with 'openssl rand -hex 32'"
        )
    return token.encode()


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
