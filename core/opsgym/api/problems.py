"""The RFC 9457 document in which the server reports an error."""

from pydantic import BaseModel, Field


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable, and meant for programs.")
    detail: str = Field(description="For people. Its wording may change.")
    choices: list[str] | None = Field(None, description="The valid names, where an unknown one was given.")
