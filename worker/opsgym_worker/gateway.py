"""The gateway as a worker calls it, with the lease of the trial that each request is for."""

from opsgym.client.call import Call
from opsgym.client.transport import Transport
from opsgym.pool import Pool
from opsgym.settings import Settings
from opsgym.validation import ModelT
from opsgym.wire.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, StepReply
from opsgym.wire.evaluations import OpenTrial
from opsgym_services.records import Record

_PATIENCE = 5


class Gateway:
    def __init__(self, settings: Settings) -> None:
        url = settings.require("gateway_url")
        self._transport = Transport(url, settings.require("worker_token"), _PATIENCE, Pool(url))

    def open_trial(self, episode_id: str, request: OpenTrial, lease: int) -> EpisodeRecord:
        return self._send(EpisodeRecord, "PUT", f"/internal/trials/{episode_id}", request, lease)

    def step(self, episode_id: str, request: NewStep, lease: int) -> StepReply:
        return self._send(StepReply, "POST", f"/v1/episodes/{episode_id}/steps", request, lease)

    def end(self, episode_id: str, request: EndEpisode, lease: int) -> EndReply:
        return self._send(EndReply, "POST", f"/v1/episodes/{episode_id}/end", request, lease)

    def _send(self, reply: type[ModelT], method: str, path: str, body: Record, lease: int) -> ModelT:
        return self._transport.send(Call(reply.model_validate_json, method, path, body, {"Opsgym-Lease": str(lease)}))
