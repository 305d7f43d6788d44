"""The client's methods that `opsgym eval` uses to play an external evaluation."""

from pydantic_core import from_json

from opsgym.api import claims as api
from opsgym.api.episodes import EndReply
from opsgym.client.request import Call, RequestMethod


class ClaimCalls:
    @RequestMethod
    def server_models(self) -> Call[list[str]]:
        """The names of the models that the server's workers can run for this key."""
        return Call(lambda body: list(from_json(body)["models"]), "GET", "/v1/server")

    @RequestMethod
    def require_ready(self) -> Call[None]:
        """Raises `Unavailable` unless the server can store steps."""
        return Call(lambda _: None, "GET", "/ready")

    @RequestMethod
    def claim(self, evaluation_id: str, /, count: int = 1) -> Call[api.Claims]:
        body = api.NewClaims(evaluation=evaluation_id, count=count)
        return Call(api.Claims.model_validate_json, "POST", "/v1/claims", body)

    @RequestMethod
    def renew_claims(self, ids: list[str], /) -> Call[api.Held]:
        return Call(api.Held.model_validate_json, "POST", "/v1/claims/renew", api.Renewal(claims=ids))

    @RequestMethod
    def release_claims(self, ids: list[str], /) -> Call[None]:
        return Call(lambda _: None, "POST", "/v1/claims/release", api.ClaimIds(claims=ids))

    @RequestMethod
    def step_claim(self, claim_id: str, step: api.ClaimStep, /) -> Call[api.ClaimStepReply]:
        return Call(api.ClaimStepReply.model_validate_json, "POST", f"/v1/claims/{claim_id}/steps", step)

    @RequestMethod
    def end_claim(self, claim_id: str, ending: api.EndClaim, /) -> Call[EndReply]:
        return Call(EndReply.model_validate_json, "POST", f"/v1/claims/{claim_id}/end", ending)
