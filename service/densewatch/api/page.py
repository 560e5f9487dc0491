"""Serves the web page. Its files hold no data, so they need no token."""

from fastapi import APIRouter, HTTPException, Response

from densewatch.web.files import assets

router = APIRouter(include_in_schema=False)

# Not from `mimetypes`, whose answers depend on the host.
_MEDIA_TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


@router.get("/")
def page() -> Response:
    return asset("index.html")


@router.get("/assets/{name}")
def asset(name: str) -> Response:
    file, media_type = assets().get(name), _MEDIA_TYPES.get(name.rpartition(".")[2])
    if file is None or media_type is None:
        raise HTTPException(404, "the page has no such file")
    return Response(file.read_bytes(), media_type=media_type, headers={"Content-Security-Policy": _POLICY})
