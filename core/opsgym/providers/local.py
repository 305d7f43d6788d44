"""Answers chat requests with a Hugging Face model that runs in this process. Concurrent requests share a batch."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from peft import PeftModel

from opsgym.providers.errors import ContextOverflow
from opsgym.training import weights
from opsgym.training.chat_format import ChatFormat
from opsgym.training.samplers import Decoding, sampler_for
from opsgym.types import Json

_DEFAULT_MAX_TOKENS = 512
_BATCH_TOKENS = 24_000  # of prompts, which bounds the memory that a batch takes
_GATHER_SECONDS = 0.1  # the trials of the last batch ask again within this time of each other


@dataclass(eq=False)
class _Job:
    prompt: list[int]
    decoding: Decoding
    reply: Future[list[int]] = field(default_factory=Future)


class LocalModel:
    def __init__(self, source: str, *, native_tools: bool = False) -> None:
        model, tokenizer = weights.load(source)
        self._model = (model.merge_and_unload() if isinstance(model, PeftModel) else model).eval()
        self._chat = ChatFormat(self._model, tokenizer, native_tools=native_tools)
        self._sample = sampler_for(self._model, self._chat.end_tokens)
        self._waiting: list[_Job] = []
        self._model_lock, self._tokenizer_lock = threading.Lock(), threading.Lock()

    def complete(self, request: Json) -> Json:
        """Takes and returns OpenAI's chat completion format. Decoding is greedy unless a temperature is given."""
        with self._tokenizer_lock:
            prompt = self._chat.prompt(request["messages"], request.get("tools"))
        if (room := self._chat.window - len(prompt)) <= 0:
            raise ContextOverflow(f"{len(prompt):,} tokens are past the model's context length, {self._chat.window:,}.")
        max_tokens = request.get("max_completion_tokens") or request.get("max_tokens") or _DEFAULT_MAX_TOKENS
        job = _Job(prompt, Decoding(min(max_tokens, room), request.get("temperature") or 0, request.get("top_p") or 1))
        self._waiting.append(job)
        with self._model_lock:
            while not job.reply.done():
                self._run_batch()
        reply = job.reply.result()
        with self._tokenizer_lock:
            turn = self._chat.turn(prompt, reply)
        message = {"role": "assistant", "content": turn.content, "tool_calls": turn.tool_calls}
        return {
            "choices": [{"message": message, "finish_reason": turn.finish_reason}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(reply)},
        }

    def _run_batch(self) -> None:
        """Runs the oldest waiting job, with those of the others that fit beside it."""
        count = 0
        while count < (count := len(self._waiting)):
            time.sleep(_GATHER_SECONDS)
        batch = self._waiting[:1]
        for job in self._waiting[1:]:
            if job.decoding == batch[0].decoding and sum(len(each.prompt) for each in (*batch, job)) <= _BATCH_TOKENS:
                batch.append(job)
        for job in batch:
            self._waiting.remove(job)
        try:
            for job, reply in zip(batch, self._sample([each.prompt for each in batch], batch[0].decoding), strict=True):
                job.reply.set_result(reply.ids)
        except Exception as fault:
            self._sample = sampler_for(self._model, self._chat.end_tokens)  # what it kept may be half written
            for job in batch:
                job.reply.set_exception(fault)
