from nbprovider.events import Notice
from nbprovider.messages import ToolCall
from nbprovider.runtime import bridge
from nbprovider.tools.toolbox import Toolbox


def call(tool, /, **arguments):
    return ToolCall(f"call_{tool}", tool, arguments)


def run(tools, *calls, approve=None, events=None):
    """The results of one batch, as a blocking caller gets them."""
    box = tools if isinstance(tools, Toolbox) else Toolbox(tools)
    show = None if events is None else events.extend
    return bridge.follow(lambda emit: box.run(calls, emit, approve), show)


def notices(events):
    return [event.text for event in events if isinstance(event, Notice)]
