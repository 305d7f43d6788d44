"""Azure's routes and keys. Its requests and replies are those of the chat and Responses APIs."""

from urllib.parse import SplitResult, quote

_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".azure-api.net")
_DEPLOYMENTS = "/openai/deployments/"


def is_azure(url: SplitResult) -> bool:
    return (url.hostname or "").endswith(_HOSTS) or _DEPLOYMENTS in url.path or "api-version=" in url.query


def base_path(url: SplitResult, api: str, deployment: str) -> str:
    """The path that comes before the API's route, given a resource's address or a deployment's."""
    if api == "responses" and _DEPLOYMENTS in url.path:
        return url.path.partition(_DEPLOYMENTS)[0] + "/openai"
    if url.path not in ("", "/openai"):
        return url.path
    if "api-version=20" not in url.query:  # only the older routes have a date as their version
        return "/openai/v1"
    return "/openai" if api == "responses" else _DEPLOYMENTS + quote(deployment, safe="")


def key_headers(key: str) -> dict[str, str]:
    """A resource's key has a header of its own. An Entra token, which is a JWT, is only a bearer token."""
    return {} if key.startswith("eyJ") else {"api-key": key}
