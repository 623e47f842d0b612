"""The segments of a plain text or an HTML fragment, and the joining of their translations."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.continuation.text_plan import TextPlan


def create_plan(text, *, is_html=True, max_characters=3000):
    return TextPlan(text, "en", max_characters, is_html=is_html)


@pytest.mark.parametrize(
    ("fragment", "expected_sources"),
    [
        ("<ul>\n<li>One</li>\n<li> Two\n  <b>2</b> </ul>", ["One", "Two <b>2</b>"]),
        ("<title>A &amp; B</title><style>p {}</style><pre>x\ny</pre>", ["A &amp; B"]),
        ("Run <code>ls -l</code>.<br>Done", ["Run <code>ls -l</code>.<br>Done"]),
        ("Use <span class=notranslate>a <span>b</span></span> now", ["Use {{w}} now"]),
        ('<a title="a>b">Go</a><!-- <p> --> on', ["<a w>Go</a><x w/> on"]),
        ("<img translate=no>a < b", ["<img translate=no>a &lt; b"]),
        ("<div><img src=a></div>", []),
        ("&copy 2020 R&D &lt b", ["© 2020 R&D &lt; b"]),
        pytest.param(f'See <img src="data:,{"A" * 4000}">', ["See <x w/>"], id="data URL"),
        ("<ul><li translate=no>A<ul><li>B</ul>C<li>D<li translate=no>E</ul>F", ["D", "F"]),
        ("<p translate=no>A</p>B<div translate=no><div>C</div>D</div>E", ["B", "E"]),
    ],
)
def test_html_is_split_at_blocks_and_hides_verbatim_text(fragment, expected_sources):
    sources = create_plan(fragment).sources
    assert [re.sub(r"w[\da-f]{9}", "w", source) for source in sources] == expected_sources


HTML_PARTS = [
    "<p>",
    "</p>",
    "<b>",
    "</b>",
    "<!-- a\n -->",
    "<a b='>'>",
    "<code>",
    "</code>",
    "<br/>",
]
HTML_PARTS += [
    "<i translate=no>",
    "</i>",
    "<mark>",
    "word",
    "a. B",
    "&amp;",
    "é",
    "<script>",
    "</script>",
]


@given(st.lists(st.sampled_from(HTML_PARTS), max_size=12).map("".join), st.sampled_from([9, 3000]))
def test_copying_every_segment_reproduces_the_fragment(fragment, max_characters):
    plan = create_plan(fragment, max_characters=max_characters)
    assert plan.join_translations({source: source for source in plan.sources}) == fragment


def test_tags_inside_a_code_span_are_kept():
    fragment = "Run `ls <b>-l</b>` now"
    plan = create_plan(fragment)
    assert plan.join_translations({source: source for source in plan.sources}) == fragment


def test_text_of_a_translation_does_not_become_markup():
    plan = create_plan("<p><b>A</b> &#60;b onclick=f()&#62;</p>")
    html = plan.join_translations({plan.sources[0]: "<b>F&E</b> <b onclick=f()> &nbsp;"})
    assert html == "<p><b>F&amp;E</b> &lt;b onclick=f()&gt; &nbsp;</p>"


def test_memory_tag_with_other_attributes_becomes_the_source_tag():
    plan = create_plan('Read <a href="/en">it</a>.<br>')
    html = plan.join_translations({plan.sources[0]: 'Lies <a href="/de">es</a>.<br />'})
    assert html == 'Lies <a href="/en">es</a>.<br>'


def test_nested_weblate_tags_become_one_pair():
    text = "[X0X][X3X]Save[X9X][X12X] it"
    plan = create_plan(text, is_html=False)
    (source,) = plan.sources
    assert re.fullmatch(r"<(\w+)>Save</\1> it", source)
    assert plan.join_translations({source: source}) == text


def test_long_text_is_split_into_sentences():
    plan = create_plan("One two.  Three four.\n\nFive.\n", is_html=False, max_characters=20)
    translations = {source: source.upper() for source in plan.sources}
    assert len(translations) == 3
    assert plan.join_translations(translations) == "ONE TWO.  THREE FOUR.\n\nFIVE.\n"


@pytest.mark.parametrize(
    ("text", "tag_count"),
    [("[X0X]Save[X7X] it", 2), ("[X0X][X3X] files[X9X]", 2), ("[X0X]px by [X8X]px", 0), ("[X0X] of [X6X]", 0)],
)  # fmt: skip
def test_weblate_placeholders_around_words_become_tags(text, tag_count):
    plan = create_plan(text, is_html=False)
    (source,) = plan.sources
    assert source.count("<") == tag_count and plan.join_translations({source: source}) == text
