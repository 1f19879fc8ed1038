"""Checks a request against the types in the makers' own SDKs. It is apart from the servers, as those load slowly."""

from collections import abc
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Required, Union, get_args, get_origin

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

REQUEST_TYPES = {
    "/chat/completions": CompletionCreateParamsStreaming,
    "/responses": ResponseCreateParamsStreaming,
    "/messages": MessageCreateParamsStreaming,
}


def faults(value, kind, place="body"):
    """List the ways in which a value is not of a type. Unlike pydantic, this allows no unknown field."""
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, TypeAliasType):
        return faults(value, kind.__value__, place)
    if origin in (Union, UnionType):
        found = []
        for member in arguments:
            found.append(faults(value, member, place))
            if not found[-1]:
                return []
        return max(found, key=lambda each: (len(each[0].partition(" ")[0]), -len(each)))
    if is_typeddict(kind) and isinstance(value, dict):
        hints, required = _fields(kind)
        found = [f"{place} lacks {name}" for name in required - value.keys()]
        found += [f"{place} has the unknown field {name}" for name in value.keys() - hints.keys()]
        return found or [fault for name in value for fault in faults(value[name], hints[name], f"{place}.{name}")]
    if isinstance(value, list) and origin and origin not in (Literal, dict) and arguments:
        return [fault for at, item in enumerate(value) for fault in faults(item, arguments[0], f"{place}.{at}")]
    if origin is Literal:
        fits = value in arguments
    elif origin in (dict, abc.Mapping):
        fits = isinstance(value, dict)
    else:
        fits = kind in (object, Any) or (kind in (str, int, float, bool, NoneType) and type(value) is kind)
    return [] if fits else [f"{place} is not {kind}"]


@cache
def _fields(kind):
    marked = get_type_hints(kind, include_extras=True)
    return get_type_hints(kind), {name for name, hint in marked.items() if get_origin(hint) is Required}
