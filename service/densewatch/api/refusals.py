"""Wrong requests are refused in plain words. Nothing that a client sends is dropped in silence."""

from typing import Any, get_args, get_origin

from fastapi import Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from densewatch.errors import InputError

_PLAIN = {
    "extra_forbidden": "there is no such field",
    "missing": "this is required",
    "json_invalid": "it is not JSON",
    "model_attributes_type": "expected a JSON object",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "int_from_float": "expected a whole number",
    "float_parsing": "expected a number",
    "float_type": "expected a number",
    "string_type": "expected text",
}


async def refuse_unknown_input(request: Request) -> None:
    """A misspelt filter would list every alert, perhaps to a script that accepts them."""
    if request.method in ("GET", "DELETE") and request.headers.get("content-length", "0") != "0":
        raise InputError(f"a {request.method} request takes no body")
    if not (given := request.query_params):
        return
    fields = get_flat_params(request.scope["route"].dependant)
    known = {f.alias: f.field_info.annotation for f in fields if isinstance(f.field_info, params.Query)}
    for name in given:
        if name not in known:
            hint = f"use {', '.join(known)}" if known else "this route takes none"
            raise InputError(f"there is no parameter {name[:50]!r}: {hint}")
        if len(given.getlist(name)) > 1 and list not in map(
            get_origin, (known[name], *get_args(known[name]))
        ):
            raise InputError(f"{name} can be given only once")


async def wrong_request(_: Request, error: Exception) -> Response:
    if not isinstance(error, RequestValidationError):
        return JSONResponse({"detail": _printable(str(error))}, 422)
    fields = dict(map(_fault, error.errors()[:5]))
    detail = "; ".join(f"{name}: {message}" for name, message in fields.items())
    return JSONResponse({"detail": detail, "fields": fields}, 422)


def _fault(fault: dict[str, Any]) -> tuple[str, str]:
    """The field as the client wrote it, and what is wrong with it."""
    name = ".".join(part[:50] for part in fault["loc"][1:] if isinstance(part, str)) or "the body"
    message = fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return _printable(name), _printable(_PLAIN.get(fault["type"], message))


def _printable(text: str) -> str:
    """A message may quote the request, which JSON allows to hold lone surrogates."""
    return text.encode(errors="replace").decode()
