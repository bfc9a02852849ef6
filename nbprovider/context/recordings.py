"""Sound and video files, which go as they are."""

from pathlib import PurePath

# The formats that some model takes. `mimetypes` differs between machines, and calls TypeScript video.
_TYPES = {
    **{kind: f"audio/{kind}" for kind in ("wav", "mp3", "aiff", "aac", "ogg", "flac", "opus", "m4a")},
    **{kind: f"video/{kind}" for kind in ("mp4", "mpeg", "mpg", "avi", "webm", "wmv")},
    "mov": "video/quicktime",
    "flv": "video/x-flv",
    "3gp": "video/3gpp",
}


def recording_type(name: str) -> str | None:
    return _TYPES.get(PurePath(name).suffix[1:].lower())
