"""A list of messages as a JSON text, for users to keep and to pass on."""

import json
from collections.abc import Iterable

from nbprovider.errors import InputError
from nbprovider.messages import Message
from nbprovider.store.records import MISSHAPEN, message_from_json, message_to_json

_VERSION = 1


def messages_to_json(messages: Iterable[Message]) -> str:
    """Whole: with inserted values, attachments, tool results and signed reasoning."""
    given = list(messages) if isinstance(messages, Iterable) else [None]
    if not all(isinstance(message, Message) for message in given):
        raise InputError("`messages_to_json` takes a list of Messages.", "Pass `chat.history`.")
    return json.dumps({"version": _VERSION, "messages": [message_to_json(message) for message in given]})


def messages_from_json(text: str | bytes) -> list[Message]:
    """What `messages_to_json` wrote."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if document["version"] > _VERSION:
            raise InputError("These messages were written in a newer format.", "Upgrade nbprovider.")
        return [message_from_json(record | {"role": record["role"]}) for record in document["messages"]]
    except (*MISSHAPEN, RecursionError):
        raise InputError(
            "This is not the JSON that `messages_to_json` writes, or it is damaged.",
            'Pass its whole text. Make other messages with Message.user("...") and Message.assistant("...").',
        ) from None
