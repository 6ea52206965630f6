"""Text generation with language models."""

from __future__ import annotations

import operator
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from kernelry import _core
from kernelry._device import count_of
from kernelry._session import InferenceSession


def _tokens(given: Any, name: str) -> list[int]:
    try:
        tokens = [operator.index(token) for token in given]
    except TypeError:
        raise _core.Error(f"{name} must be a list of tokens' numbers; a text needs a tokenizer") from None
    if any(not 0 <= token < 2**31 for token in tokens):
        raise _core.Error(f"{name} has a number that is no token")
    return tokens


def _decoder(session: InferenceSession, capacity: int) -> _core.Decoder:
    if not isinstance(session, InferenceSession):
        raise _core.Error(f"the model must be an InferenceSession, not {type(session).__name__}")
    return _core.Decoder(session._core, capacity)


class Decoder:
    """One sequence of at most `capacity` tokens in a language model, whose cache stays on the device."""

    def __init__(self, session: InferenceSession, capacity: int) -> None:
        self._core = _decoder(session, count_of(capacity, "capacity"))
        self._lock = threading.Lock()

    def feed(self, tokens: Iterable[int]) -> NDArray[Any]:
        """Appends the tokens, and gives the logits of the next."""
        with self._lock:
            self._core.feed(_tokens(tokens, "tokens"))
            return self._core.logits()

    @property
    def length(self) -> int:
        """The tokens so far."""
        return self._core.length()

    @property
    def in_place(self) -> bool:
        """Whether the cache grows in place and steps replay one plan. If not, each step copies it and plans anew."""
        return self._core.in_place()


def _sampled(
    decoder: _core.Decoder, sampler: _core.Sampler, fed: list[int], most: int, stop: set[int]
) -> Iterator[int]:
    for _ in range(most):
        decoder.feed(fed)
        fed = [sampler.pick(decoder)]
        if fed[0] in stop:
            return
        yield fed[0]


def _pieces(tokenizer: Any, before: int, tokens: Iterator[int]) -> Iterator[str]:
    """A token's text depends on the one before it, and a letter may take several tokens."""
    window, shown = [before], 1
    piece = ""
    for token in tokens:
        window.append(token)
        piece = tokenizer.decode(window)[len(tokenizer.decode(window[:shown])) :]
        if piece and not piece.endswith("\ufffd"):
            yield piece
            window, shown, piece = window[shown:], len(window) - shown, ""
    if piece:
        yield piece


def generate(
    session: InferenceSession,
    prompt: str | Sequence[int],
    *,
    tokenizer: Any = None,
    max_new_tokens: int = 256,
    temperature: float = 0,
    top_k: int = 0,
    top_p: float = 1,
    seed: int | None = None,
    stop_tokens: Iterable[int] = (),
) -> Iterator[Any]:
    """Continues a prompt, and yields each new token as it comes; with a `tokenizer`, pieces of text.

    That is one from `tokenizers` or `transformers`. A temperature of 0 takes the likeliest token. Else it is drawn
    from the `top_k` likeliest, and among those from the fewest that weigh `top_p`. A stop token is not yielded.
    """
    encoded: Any = prompt
    if isinstance(prompt, str) and tokenizer is not None:
        encoded = tokenizer.encode(prompt)
    tokens = _tokens(getattr(encoded, "ids", encoded), "the prompt")
    if not tokens:
        raise _core.Error("the prompt has no tokens")
    most = count_of(max_new_tokens, "max_new_tokens")
    try:
        chosen = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
        sampler = _core.Sampler(float(temperature), operator.index(top_k), float(top_p), chosen)
    except (TypeError, ValueError):
        raise _core.Error("temperature and top_p must be numbers, and top_k and seed integers") from None
    stop = set(_tokens(stop_tokens, "stop_tokens"))
    new = _sampled(_decoder(session, len(tokens) + max(most - 1, 0)), sampler, tokens, most, stop)
    return new if tokenizer is None else _pieces(tokenizer, tokens[-1], new)
