"""Reads the small text files that settings name."""

from pathlib import Path

from densewatch.errors import SettingsError


def read_setting_file(what: str, path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "save it as UTF-8 text"
        raise SettingsError(f"cannot read {what} {path}: {reason}") from None
