"""Small copies of pictures, for pages."""

import io

from pipeline.store.pictures import decode


def thumbnail(content: bytes, pixels: int) -> bytes:
    """As JPEG."""
    picture = decode(content)
    file = io.BytesIO()
    picture.thumbnail((pixels, pixels))
    picture.save(file, "JPEG")
    return file.getvalue()
