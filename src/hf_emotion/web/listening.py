"""The blind listening test. A take's system and file stay on the server."""

from typing import Any

import gradio as gr

from ..evaluation.listening import CHOICES, RATE_HZ, ListeningTest, Trial, listening_scores, listening_table
from .common import as_pcm, player, shows_errors

# For each measure: the question, the players' titles, and the words for its choices.
WORDING = {
    "mos": ("How natural is this speech?", ["Sample"], ["1 Bad", "2 Poor", "3 Fair", "4 Good", "5 Excellent"]),
    "emotion_mos": (
        "How close is the sample's emotion to the reference's?",
        ["Reference", "Sample"],
        ["1 Not at all", "2 A little", "3 Somewhat", "4 Very", "5 The same"],
    ),
    "ab": ("Which is better, in quality and emotion?", ["First", "Second"], ["The first", "The second", "Neither"]),
}


def listening_tab(test: ListeningTest) -> None:
    @shows_errors
    def show(listener: str) -> dict[Any, Any]:
        trials = test.remaining(listener)
        shown = {welcome: gr.update(visible=False), asking: gr.update(visible=bool(trials))}
        if not trials:  # the scores come last, as they would give the systems away
            rows = listening_table(listening_scores(test.path), test.folders)[1]
            return shown | {results: gr.update(value=rows, visible=True), current: None}
        question, titles, words = WORDING[trials[0].measure]
        shown |= {each: gr.update(value=None, visible=False) for each in players}
        for each, title, system in zip(players, titles, trials[0].systems, strict=False):
            shown[each] = gr.update(
                value=as_pcm(test.audio(trials[0].clip, system), RATE_HZ), label=title, visible=True
            )
        asked = gr.update(choices=words, value=None, label=question, info=f"{len(trials)} left")
        return shown | {choice: asked, current: (listener, trials[0])}

    @shows_errors
    def save(state: tuple[str, Trial] | None, chosen: str | None) -> dict[Any, Any]:
        if state is None or chosen is None:
            raise ValueError("Choose an answer first.")
        listener, trial = state
        test.answer(listener, trial, CHOICES[trial.measure][WORDING[trial.measure][2].index(chosen)])
        return show(listener)

    current = gr.State()
    with gr.Column() as welcome:
        note = "Use headphones. Each answer is saved at once; give the same name to go on later."
        name = gr.Textbox(label="Your name or code", info=note, submit_btn="Start")
    with gr.Column(visible=False) as asking:
        with gr.Row():
            players = [player("", buttons=[]) for _ in range(2)]
        choice = gr.Radio([])
        button = gr.Button("Save and go on", variant="primary")
    results = gr.Dataframe(headers=listening_table([], {})[0], label="Thank you. All answers so far", visible=False)
    outputs = [welcome, asking, *players, choice, results, current]
    name.submit(show, name, outputs, api_visibility="private")
    button.click(save, [current, choice], outputs, api_visibility="private")
