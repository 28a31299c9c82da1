"""The pieces that every part of the recipe's schema is made of."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_serializer, model_validator

from enginesmith.base.urls import is_url, public, within

FILE_MARK = "$file"


class Section(BaseModel):
    """A mapping in a recipe. A key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _checksum(digits: int) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text):
            raise ValueError(f"must be {digits} hexadecimal digits")
        return text.lower()

    return AfterValidator(check)


def _unquoted(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else value


Text = Annotated[str, Field(min_length=1)]
Sha256 = Annotated[str, _checksum(64)]
Count = Annotated[int, Field(gt=0, strict=True), BeforeValidator(_unquoted)]


class File(Section):
    """A file or folder that a build reads. A plain string is its path or its URL."""

    model_config = ConfigDict(json_schema_extra={"type": ["string", "object"]})

    path: Text | None = None
    """Relative to the recipe."""
    url: Text | None = None
    """An http, https or file URL."""
    sha256: Sha256 | None = None
    """Of the file at `path` or `url`: for an archive, of the whole archive."""
    md5: Annotated[str, _checksum(32)] | None = None
    member: Text | None = None
    """The file or folder to take, if `path` or `url` is a tar or zip archive."""

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, value: Any) -> Any:
        return {"url" if is_url(value) else "path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_place(self) -> "File":
        if (self.path is None) == (self.url is None):
            raise ValueError("needs either `path` or `url`, and not both")
        if self.path and within(self.path):
            raise ValueError("has a URL as its `path`. Put it under `url`")
        if self.url and not self.url.lower().startswith(("https://", "http://", "file://")):
            raise ValueError("needs a `url` that starts with https://, http:// or file://")
        if self.url and public(self.url).endswith("://..."):
            raise ValueError("needs any /, ? or # in its password written as %2F, %3F or %23")
        return self

    @model_serializer
    def _mark(self) -> dict[str, Any]:
        """Marked, so that files can be found anywhere in a dumped recipe."""
        return {FILE_MARK: {key: value for key, value in self if value is not None}}
