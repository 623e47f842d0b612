"""A seeded typist works while responses are delayed, reordered and lost.

The typist never repairs text: each accept must insert exactly what was displayed, and each displayed
suggestion must be one for the current text.
"""

import random

import pytest

from helpers.editor import build_completion, build_error

TRANSLATIONS = [
    ("Open the door.", "Öffnen Sie die Tür."),
    ("Hello, how are you?", "Hallo, wie geht es?"),
    ("Open the door.", "Öffnen Sie die Tür."),
    ("Save 3 files.", "3 Dateien sichern."),
]
WRONG_SUFFIX = "¤"
FAILURES = ["fail", "drop response", build_error(503, "not_ready"), build_error(429, "overloaded")]
ACTION_WEIGHTS = {
    "type_character": 20,
    "answer_request": 30,
    "accept_by_key": 14,
    "accept_by_click": 5,
    "undo_edit": 4,
    "delete_character": 2,
    "click_segment": 3,
    "reload_page": 1,
}


class RandomTypist:
    def __init__(self, editor, seed):
        self.editor, self.random = editor, random.Random(seed)
        self.confirmed_indices = set()
        self.effective_actions = set()
        self.is_typing = False

    def translate_job(self):
        """The actions depend on the responses' timing, so continue until each has had an effect."""
        while (
            len(self.confirmed_indices) < len(TRANSLATIONS)
            or self.effective_actions != ACTION_WEIGHTS.keys()
        ):
            state = self.editor.read_state()
            index, text = state["focused_row"], state["text"]
            assert index >= 0 and state["selection"] == [len(text)] * 2, state
            for target, (_, expected_target) in zip(state["targets"], TRANSLATIONS, strict=True):
                assert expected_target.startswith(target), state
            remainder = TRANSLATIONS[index][1][len(text) :]
            if not remainder and self.random.random() < 0.6:
                self.editor.press_key("Enter")
                self.confirmed_indices.add(index)
                self.is_typing = False
                continue
            (action,) = self.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))
            if getattr(self, action)(state, remainder):
                self.effective_actions.add(action)
            if self.editor.read_state()["targets"][index] != text:
                self.confirmed_indices.discard(index)
                self.is_typing = True
            elif action in ("click_segment", "reload_page"):
                self.is_typing = False

    def type_character(self, state, remainder):
        self.editor.type_text(remainder[:1])
        return bool(remainder)

    def delete_character(self, state, _):
        self.editor.press_key("Backspace")
        return bool(state["text"])

    def undo_edit(self, state, _):
        self.editor.press_key("Control+z")
        after = self.editor.read_state()
        assert after["focused_row"] == state["focused_row"], "undo must stay in its segment"
        return after["text"] != state["text"]

    def answer_request(self, state, _):
        if not (requests := state["held_requests"]):
            return False
        index = self.random.choice([len(requests) - 1, self.random.randrange(len(requests))])
        rule = self.build_rule(requests[index])
        self.editor.page.evaluate(
            "([index, rule]) => network.releaseRequest(index, rule)", [index, rule]
        )
        return True

    def build_rule(self, request):
        if self.random.random() < 0.2:
            return self.random.choice(FAILURES[::2] if request["route"] == "complete" else FAILURES)
        if request["route"] != "complete":
            return "server"
        target, left = dict(TRANSLATIONS)[request["source"]], request["left"]
        typed = left.rpartition(" ")[2]
        end = target.find(" ", len(left) + self.random.choice([1, 6]))
        right_text = target[len(left) - len(typed) : end if end > 0 else None]
        return build_completion(typed, *self.random.sample([right_text, typed + WRONG_SUFFIX], 2))

    def accept_by_key(self, state, remainder):
        """Without a suggestion, Tab must do nothing while the user is typing."""
        if WRONG_SUFFIX in state["phrase"] or not (state["phrase"] or self.is_typing):
            return False
        assert remainder.startswith(state["phrase"]), state
        self.editor.press_key("Tab")
        self.editor.expect_state(
            text=state["text"] + state["phrase"], focused_row=state["focused_row"]
        )
        return bool(state["phrase"])

    def accept_by_click(self, state, _):
        indices = [
            index for index, label in enumerate(state["options"]) if WRONG_SUFFIX not in label
        ]
        if indices:
            self.editor.click_element("[role=option]", indices[0])
            self.editor.expect_state(
                focused_row=state["focused_row"],
                text=lambda text: text.endswith(state["options"][indices[0]]),
            )
        return bool(indices)

    def click_segment(self, state, _):
        self.editor.press_key("Escape")  # the list may cover the segment
        index = self.random.randrange(len(TRANSLATIONS))
        self.editor.click_element("#segments textarea", index)
        self.editor.expect_state(focused_row=index, targets=state["targets"])
        return True

    def reload_page(self, state, _):
        self.editor.page.reload()
        self.editor.expect_state(targets=state["targets"], focused_row=state["focused_row"])
        return True


@pytest.mark.parametrize("seed", [1, 2])
def test_random_typist_ends_with_the_intended_text_and_memory(editor, seed):
    editor.set_rules(check="hold", segments="hold")
    editor.paste_source("\n".join(source for source, _ in TRANSLATIONS))
    RandomTypist(editor, seed).translate_job()

    editor.click_element("#segments textarea", 1)
    editor.press_key("Backspace")
    editor.set_rules(check="server", segments="server")
    editor.page.reload()
    expected_targets = [target for _, target in TRANSLATIONS]
    expected_targets[1] = expected_targets[1][:-1]
    expected_statuses = ["confirmed", "draft", "confirmed", "confirmed"]
    editor.expect_state(targets=expected_targets, statuses=expected_statuses)
    editor.page.wait_for_selector("#unsent", state="hidden")
    assert editor.read_memory() == sorted(TRANSLATIONS[:1] + TRANSLATIONS[2:])
