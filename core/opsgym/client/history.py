"""The client's questions to the stored episodes. docs/history.md lists the filters that they share."""

from typing import Any

from opsgym.client.transport import Call, Sent, with_query
from opsgym.wire.history import EpisodePage, PageQuery


class HistoryCalls:
    @Sent
    def episodes(self, /, **filters: Any) -> Call[EpisodePage]:
        """A page of stored episodes, newest first unless `sort` says otherwise. `walk` goes through all pages."""
        return Call(EpisodePage.model_validate_json, "GET", with_query("/v1/episodes", PageQuery, filters))
