"""Checks requests, one `PATH BODY` a line on stdin, against the types of the official SDKs. Unknown members fail."""

import json
import sys
from collections import abc
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
)

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import (
    get_type_hints,
    is_typeddict,
)

TYPES = {
    "/v1/chat/completions": CompletionCreateParamsStreaming,
    "/v1/messages": MessageCreateParamsStreaming,
    "/v1/responses": ResponseCreateParamsStreaming,
}


@cache
def members(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def faults(value: Any, kind: Any, path: str) -> list[str]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return faults(value, arguments[0], path)
    if origin in (Union, UnionType):
        return min((faults(value, choice, path) for choice in arguments), key=len)
    if is_typeddict(kind) and isinstance(value, dict):
        known = members(kind)
        found = [f"{path}.{name} is missing" for name in known if get_origin(known[name]) is Required and name not in value]
        found += [f"{path}.{name} is unknown" for name in value if name not in known]
        return found + [f for name in value if name in known for f in faults(value[name], known[name], f"{path}.{name}")]
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return [f for index, item in enumerate(value) for f in faults(item, arguments[0], f"{path}[{index}]")]
    if origin is Literal:
        fits = value in arguments
    else:
        fits = kind is object or type(value) is (origin or kind)
    return [] if fits else [f"{path}: {json.dumps(value)[:60]} is not {str(kind)[:100]}"]


def main() -> int:
    requests = [(path, json.loads(body)) for path, body in (line.split(" ", 1) for line in sys.stdin)]
    assert {path for path, _ in requests} == set(TYPES), "a protocol is missing"
    found = sorted({fault for path, body in requests for fault in faults(body, TYPES[path], path)})
    for path, body in requests:
        history = "input" if "input" in body else "messages"
        spoilt = body | {history: [body[history][-1] | {"misspelt": 1}]}
        assert faults(spoilt, TYPES[path], path), "this check lets anything through"
    print(*found, f"{len(requests)} requests, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
