"""`wlac eval`."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import rich
from typer import Argument, Context, Option

from wlac.cli.bundle_cache import get_or_export_bundle
from wlac.cli.comparison import (
    ComparisonData,
    check_comparable,
    compare_engines,
    exit_on_regression,
)
from wlac.cli.options import (
    CacheDirOption,
    DatabaseUrlOption,
    DataDirOption,
    DeviceOption,
    FirstOption,
    JsonOption,
    PlotOption,
    PrecisionOption,
    ProjectOption,
    ThreadsOption,
)
from wlac.cli.project_snapshot import take_project_snapshot
from wlac.completion.request import MAX_SUGGESTION_LIMIT
from wlac.corpus.benchmark import (
    BenchmarkSample,
    is_benchmark,
    read_benchmark,
    select_first_samples,
)
from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import RECALL_TOP_K, Completer
from wlac.errors import WlacError
from wlac.evaluation.accuracy import evaluate_accuracy
from wlac.evaluation.alignment import evaluate_alignment, read_aligned_segments
from wlac.evaluation.calibration import evaluate_typing_calibration
from wlac.evaluation.comparison import ComparisonOptions, EngineComparator, compare_sessions
from wlac.evaluation.continuation_calibration import evaluate_continuation_calibration
from wlac.evaluation.coverage import evaluate_coverage, sample_sentence_groups
from wlac.evaluation.direction import check_direction
from wlac.evaluation.formality import evaluate_formality, read_marked_segments
from wlac.evaluation.interactive import (
    TranslationSystem,
    build_interactive_report,
    build_system,
    simulate_sessions,
)
from wlac.evaluation.job import add_state_precomputation, evaluate_job
from wlac.evaluation.keystrokes import build_suggest_function, evaluate_keystroke_savings
from wlac.evaluation.number_fidelity import evaluate_number_fidelity
from wlac.evaluation.phrase_typing import evaluate_phrase_typing
from wlac.evaluation.results import EvaluationResults
from wlac.evaluation.terminology import evaluate_terms
from wlac.evaluation.typos import evaluate_typo_correction
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import BATCH_CACHE_MB, Device, RuntimeOptions
from wlac.syntax.config import RetaggingMode, TaggerKind
from wlac.text.languages import LanguagePair, parse_language_pair


def evaluate_bundle(
    context: Context,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="[BUNDLE] DATA...",
            help="An exported bundle, unless --pair is set; then benchmark .jsonl files, "
            "translations, or a prefix with gold alignments.",
        ),
    ],
    pair_name: Annotated[
        str | None,
        Option("--pair", help="The data's languages, such as en-de. Selects the default model."),
    ] = None,
    baseline: Annotated[
        list[Path] | None, Option(help="A baseline checkpoint to evaluate too; repeatable.")
    ] = None,
    top_k: Annotated[
        int,
        Option(min=RECALL_TOP_K, max=MAX_SUGGESTION_LIMIT, help="Number of candidates to rerank."),
    ] = RECALL_TOP_K,
    no_gap: Annotated[bool, Option("--no-gap", help="Omit `gap` from the requests.")] = False,
    calibration: Annotated[
        bool,
        Option("--calibration", help="On translations, measure the calibration of confidences."),
    ] = False,
    typos: Annotated[
        bool, Option("--typos", help="On translations, measure recall after a mistyped letter.")
    ] = False,
    typing: Annotated[bool, Option(help="On translations, count the keystrokes saved.")] = True,
    phrases: Annotated[
        bool | None,
        Option(
            "--phrases/--no-phrases",
            help="On translations, count the keys saved with phrases.",
            show_default="as --typing",
        ),
    ] = None,
    corrections: Annotated[bool, Option(help="On translations, measure WPA and WSR.")] = True,
    coverage: Annotated[
        int | None,
        Option(min=1, help="Count lost and repeated sentences in this many joined segments."),
    ] = None,
    numbers: Annotated[
        bool, Option("--numbers", help="On translations, list lost and invented numbers.")
    ] = False,
    job: Annotated[
        bool,
        Option("--job", help="Confirm each translation in order; measure the second half's gain."),
    ] = False,
    terms: Annotated[
        bool,
        Option("--terms", help="Extract a glossary from the first half; check the second with it."),
    ] = False,
    job_step: Annotated[
        int, Option(min=1, help="With --job or --terms, measure one segment in this many.")
    ] = 1,
    formality: Annotated[
        bool,
        Option("--formality", help="DATA is a formal and an informal prefix, with .marked files."),
    ] = False,
    states: Annotated[
        bool,
        Option(help="With --project, compute the matches' decoder states, as an idle server does."),
    ] = True,
    against: Annotated[
        list[Path] | None,
        Option(help="Report the paired differences from this bundle; repeatable."),
    ] = None,
    max_regression: Annotated[
        float | None,
        Option(min=0, help="Exit with 3 if a metric is over this many points below --against's."),
    ] = None,
    max_slowdown: Annotated[
        float | None,
        Option(min=0, help="Exit with 3 if latency is over this many percent above --against's."),
    ] = None,
    ctranslate2: Annotated[
        bool, Option("--ctranslate2", help="Compare WPA and WSR with the backbone in CTranslate2.")
    ] = False,
    bleu: Annotated[
        bool, Option("--bleu", help="Also compute BLEU of the first hypotheses.")
    ] = False,
    retagging: Annotated[
        list[RetaggingMode] | None,
        Option(
            case_sensitive=False,
            help="Retagging mode of a model with supertags; repeatable.",
            show_default="all three",
        ),
    ] = None,
    transtable: Annotated[
        list[Path] | None,
        Option(help="Evaluate TransTable, built from this corpus; repeatable."),
    ] = None,
    project: ProjectOption = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    plot: PlotOption = None,
    as_json: JsonOption = False,
    first: FirstOption = None,
    device: DeviceOption = Device.AUTO,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    cache_dir: CacheDirOption = None,
) -> None:
    """Measure accuracy on benchmarks, keystrokes, WPA and WSR on translations, and AER."""
    from wlac.completion.model_loader import load_model
    from wlac.evaluation.systems import build_system_loaders
    from wlac.syntax.model_loader import get_tagger_kinds

    loaded_bundle, data = _resolve_bundle(paths, pair_name, cache_dir, precision)
    pair, family = loaded_bundle.manifest.pair, loaded_bundle.manifest.model.family
    compared_bundles = list(map(Bundle, against or []))
    tagger_kinds = set(chain(*map(get_tagger_kinds, (loaded_bundle, *compared_bundles))))
    samples: list[BenchmarkSample] = []
    segments: list[Segment] = []
    aligned_segments = []
    lexicon = Lexicon.from_bytes(loaded_bundle.read_part("lexicon.npz"))
    marked_segments = read_marked_segments(data, pair.source)[:first] if formality else []
    for path in () if formality else data:
        if is_benchmark(path):
            file_samples = read_benchmark(path)
            check_direction(path, (sample.segment for sample in file_samples), pair, lexicon)
            samples += select_first_samples(file_samples, first)
        elif Path(f"{path}.gold").is_file():
            aligned_segments += read_aligned_segments(path, pair)[:first]
        else:
            corpus = Corpus(path, pair)
            check_direction(path, corpus, pair, lexicon)
            # Syntax models do not generate inline markup.
            segments += islice(corpus.iter_plain_text() if tagger_kinds else corpus, first)
    if (baseline or transtable or plot) and not samples:
        raise WlacError("--baseline, --transtable and --plot need a benchmark .jsonl file")
    if job and (project or family != "guided" or not segments):
        raise WlacError("--job needs a guided model and translations, and creates its own project")
    is_job = job or terms
    is_interactive = bool(segments) and family != "masked" and corrections and not is_job
    if (ctranslate2 or (bleu and not is_job)) and not is_interactive:
        raise WlacError(
            "--ctranslate2 and --bleu need a guided model, translations and --corrections"
        )
    if not against and (max_regression, max_slowdown) != (None, None):
        raise WlacError("--max-regression and --max-slowdown need --against")
    for compared_bundle in compared_bundles:
        check_comparable(loaded_bundle, compared_bundle, has_corrections=is_interactive)
    needs_completion_model = samples or aligned_segments or calibration or typos or project
    if family == "syntax" and (needs_completion_model or not is_interactive):
        raise WlacError(
            f"{loaded_bundle.directory} is a syntax model: "
            "it supports only --corrections on translations"
        )
    if retagging and TaggerKind.SUPERTAGGER not in tagger_kinds:
        raise WlacError("--retagging is for a model trained with --syntax target or full")
    if coverage and (len(segments) < 2 or family != "guided"):
        raise WlacError("--coverage needs a guided model and at least two translations")
    if terms and (project or family != "guided" or not segments):
        raise WlacError("--terms needs a guided model and translations, and takes no --project")
    if numbers and not (segments and family == "guided"):
        raise WlacError("--numbers needs a guided model and translations")
    if bleu or coverage or numbers or terms or formality:
        import_module("sacrebleu")  # A missing extra must fail before the evaluation.
    options = RuntimeOptions(device, precision, threads, BATCH_CACHE_MB)
    snapshot = None
    if project:
        snapshot = take_project_snapshot(context, project, pair, data_dir, database_url)
    baseline_completers = dict(_load_baseline(directory, pair) for directory in baseline or [])
    if transtable:
        from wlac.evaluation.transtable import TransTable

        baseline_completers["TransTable"] = TransTable(
            segment for path in transtable for segment in Corpus(path, pair).iter_plain_text()
        )
    retagging_modes = retagging or list(RetaggingMode)
    system_loaders: dict[str, Callable[[], TranslationSystem]] = {}
    if family == "syntax":
        system_loaders |= build_system_loaders(loaded_bundle, options, retagging_modes)
    compared_system_names = []
    for compared_bundle in compared_bundles:
        if compared_bundle.manifest.model.family != "masked":
            # The compared bundles are loaded at the same time, so they split one cache budget.
            compared_options = replace(options, cache_mb=BATCH_CACHE_MB // len(compared_bundles))
            loaders = build_system_loaders(compared_bundle, compared_options, retagging_modes)
            system_loaders |= loaders
            # Only the first retagging mode, which is also that of the evaluated system.
            compared_system_names.append(next(iter(loaders)))
    if ctranslate2:
        ctranslate2_system = _load_ctranslate2_system(loaded_bundle)
        system_loaders["CTranslate2"] = lambda: ctranslate2_system
    model = load_model(loaded_bundle, options, for_serving=False)
    engine = model.engine.bind_project(snapshot)
    if segments and engine.pinyin:
        raise WlacError("keystrokes are counted in letters, not in pinyin: use a benchmark file")

    signature = f"{model.name}|{model.device}|{model.precision}|K={top_k}"
    results = EvaluationResults(
        signature=signature + "|no gap" * no_gap + "|project" * bool(project)
    )
    comparison_data = ComparisonData(samples, segments, aligned_segments, marked_segments)
    comparison_options = ComparisonOptions(top_k, not no_gap, typing, states)
    for old_bundle in compared_bundles:
        if "syntax" not in (family, old_bundle.manifest.model.family):
            old_engine = load_model(old_bundle, options).engine.bind_project(snapshot)
            comparator = EngineComparator(engine, old_engine, comparison_options)
            results.comparisons[old_engine.name] = compare_engines(comparator, comparison_data)
    if samples:
        results.accuracy = evaluate_accuracy(
            engine, samples, lexicon, top_k, declare_gap=not no_gap
        )
        results.baselines = {
            name: evaluate_accuracy(completer, samples, lexicon, 1)
            for name, completer in baseline_completers.items()
        }
    # Before the other evaluations on `segments`, so that latency is measured with a cold cache.
    if is_interactive:
        if family == "syntax":
            system_name = next(iter(system_loaders))
            results.signature = signature.replace(model.name, system_name)
            system, completer = system_loaders.pop(system_name)(), None
        else:
            system, completer = build_system(engine), engine
        sessions, *other_sessions = simulate_sessions(
            segments, [system, *(load() for load in system_loaders.values())], completer
        )
        baseline_sessions = dict(zip(system_loaders, other_sessions, strict=True))
        for name in compared_system_names:
            corrections_comparison = compare_sessions(
                sessions, baseline_sessions.get(name, sessions)
            )
            results.comparisons.setdefault(name, {})["corrections"] = corrections_comparison
        references = [segment.target for segment in segments] if bleu else []
        results.interactive = build_interactive_report(sessions, baseline_sessions, references)
    if coverage:
        results.coverage = evaluate_coverage(engine, sample_sentence_groups(segments, coverage))
    if numbers:
        results.numbers = evaluate_number_fidelity(engine, segments)
    phrases = typing if phrases is None else phrases
    if job:
        results.job = evaluate_job(
            engine, segments, step=job_step, typing=typing, phrases=phrases, bleu=bleu
        )
    if terms:
        results.terms = evaluate_terms(engine, segments, job_step)
    if segments and typing and not is_job and family != "syntax":
        suggest = build_suggest_function(engine)
        suggest = add_state_precomputation(engine, suggest) if states else suggest
        results.keystrokes_saved = evaluate_keystroke_savings(segments, suggest)
    if segments and phrases and not is_job and family != "syntax":
        results.phrases = evaluate_phrase_typing(engine, segments)
    if segments and typos:
        results.typos = evaluate_typo_correction(engine, segments)
    if segments and calibration:
        results.typing_calibration_error = evaluate_typing_calibration(engine, segments)
        if family == "guided":
            error = evaluate_continuation_calibration(engine, segments)
            results.continuation_calibration_error = error
    # A masked model cannot be measured on these two, but it can be compared on their text.
    is_only_compared = family == "masked" and bool(against)
    if marked_segments and not is_only_compared:
        results.formality = evaluate_formality(engine, marked_segments)
    if aligned_segments and not is_only_compared:
        results.alignment = evaluate_alignment(engine, aligned_segments)
    if as_json:
        print(results.model_dump_json(indent=2))
    else:
        for renderable in results.render():
            rich.print(renderable, "")
    if plot and results.accuracy:
        from wlac.evaluation.plots import plot_accuracy_report

        plot_accuracy_report(results.accuracy, results.baselines, results.signature, plot)
    exit_on_regression(results.comparisons, max_regression, max_slowdown)


def _resolve_bundle(
    paths: list[Path], pair_name: str | None, cache_dir: Path | None, precision: Precision | None
) -> tuple[Bundle, list[Path]]:
    """Return the bundle that `paths` starts with, or else the pair's default, and the data."""
    pair = parse_language_pair(pair_name) if pair_name else None
    if pair and not paths[0].is_dir():
        return Bundle(get_or_export_bundle(None, pair, cache_dir, precision)), paths
    if len(paths) < 2:
        raise WlacError("expected a bundle and then the data, or --pair and the data")
    bundle = Bundle(paths[0])
    if pair and pair != bundle.manifest.pair:
        raise WlacError(f"--pair is {pair}, but {paths[0]} is for {bundle.manifest.pair}")
    return bundle, paths[1:]


def _load_ctranslate2_system(bundle: Bundle) -> TranslationSystem:
    from wlac.loadtest.baselines import CTranslate2Completer

    completer = CTranslate2Completer(bundle.manifest.backbone or "", bundle.manifest.pair)
    return lambda _: completer.continue_translation


def _load_baseline(directory: Path, pair: LanguagePair) -> tuple[str, Completer]:
    """Return the name and completer of the baseline checkpoint in `directory`."""
    from wlac.models.masked.checkpoint import MaskedCheckpoint

    checkpoint = MaskedCheckpoint.load(directory)
    if not checkpoint.config.baseline or checkpoint.vocabulary.pair != pair:
        raise WlacError(f"{directory} is not a baseline for {pair}: see `wlac train --baseline`")
    return checkpoint.config.baseline, checkpoint.build_completer()
