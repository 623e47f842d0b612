"""Segments and simulated requests for tests of the default model."""

from random import Random

from wlac.corpus.simulation import simulate_caret_request, simulate_gap_request
from wlac.decoding.query import Query

SEGMENTS = [
    ("Open the settings.", "Öffnen Sie die Einstellungen."),
    (
        "The government wants to raise the minimum wage by 3.5 percent next year.",
        "Die Regierung will den Mindestlohn im nächsten Jahr um 3,5 Prozent erhöhen.",
    ),
    (
        'Ms Ørsted said: "We will answer every e-mail."',
        "Frau Ørsted sagte: „Wir werden jede E-Mail beantworten.“",
    ),
]


def generate_queries(count):
    """Yield `count` seeded queries on SEGMENTS: two thirds at a caret, one third in a gap."""
    random = Random(0)
    simulators = [simulate_caret_request, simulate_caret_request, simulate_gap_request]
    for source, target in random.choices(SEGMENTS, k=count):
        simulate_request = random.choice(simulators)
        request = simulate_request(target, random)
        yield Query(source, request.caret, request.gap, random.choice([5, 5, 20]))
