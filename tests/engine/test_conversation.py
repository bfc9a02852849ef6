"""The history as cells are run, edited and deleted in any order."""

from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import Message
from nbprovider.engine.conversation import Conversation, Turn


def run(conversation, cell, text=""):
    """The cells that it saw, and how many left the history."""
    seen = "".join(turn.key for turn in conversation.before(cell))
    return seen, conversation.record(Turn(cell, (Message.user(cell + text), Message.assistant("ok"))))


def after(cells):
    conversation = Conversation()
    for cell in cells:
        run(conversation, cell)
    return conversation


def test_an_unchanged_turn_keeps_later_ones():
    conversation = after("abc")
    assert (run(conversation, "b"), run(conversation, "d")) == (("a", 0), ("abc", 0))


def test_turns_that_left_keep_their_order():
    conversation = after("abc")
    assert run(conversation, "a", "edited") == ("", 2)
    assert (run(conversation, "c"), run(conversation, "b")) == (("a", 0), ("a", 1))


def test_a_cell_inserted_after_an_edit_comes_before_those_that_wait():
    conversation = after("ab")
    run(conversation, "a", "edited")
    assert (run(conversation, "x"), run(conversation, "b")) == (("a", 0), ("ax", 0))


@settings(derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from(["", "edited", "delete"]))))
def test_a_turn_is_preceded_by_exactly_what_it_saw(steps):
    conversation, saw = Conversation(), {}
    for cell, action in steps:
        if action == "delete":
            conversation.forget(lambda key, cell=cell: key == cell)
            saw = {key: seen.replace(cell, "") for key, seen in saw.items()}
        else:
            saw[cell] = run(conversation, cell, action)[0]
        order = "".join(turn.key for turn in conversation.turns)
        assert [saw[key] for key in order] == [order[:n] for n in range(len(order))]
        assert (cell in order) == (action != "delete")
