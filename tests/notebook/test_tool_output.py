"""What a cell shows around a tool's call."""

from tests.fakes import Call, Say
from tests.support.kernel import Kernel

TOOLS = """
%load_ext nbprovider
import matplotlib.pyplot as plt
def draw():
    plt.plot([1, 2])
    return f"{len(plt.gca().lines)} drawn"
def keep(text: str): ...
"""


def test_figures_and_long_approvals(connect):
    server = connect()
    server.queue(Say(calls=[Call("draw")]), Say(calls=[Call("draw")]), Say("The end"))
    with Kernel() as kernel:
        kernel.run(TOOLS)
        messages = [str(message) for message in kernel.run("%%llm --tool draw\nPlot").messages]
        pictures = [n for n, message in enumerate(messages) if "image/png" in message]
        assert len(pictures) == 2
        assert pictures[-1] < next(n for n, message in enumerate(messages) if "The end" in message)
        assert server.requests[-1].body.count(b"1 drawn") == 2

        text = "".join(f"line {n}\n" for n in range(100)) + "\x1b[2J"
        server.queue(Say(calls=[Call("keep", {"text": text})]), Say("Done"))
        run = kernel.run("%%llm --tool keep --approve\nKeep", stdin=["n"])
        assert run.prompts == ["Run keep(the arguments above)? [y/N] "]
        assert "| line 99\n    | \\x1b[2J" in run.text
