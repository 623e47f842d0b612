"""Seeded interleavings of confirmations, imports, erasures and exports, against a reference model.

Each import and export runs in its own thread, which the test advances one store transaction at a
time. A seed therefore determines the interleaving.
"""

import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from random import Random

import pytest

from helpers.projects import EN_DE, dump_index, read_index, set_project_limits
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError
from wlac.projects.indexing.index_directory import IndexDirectory
from wlac.projects.names import compute_project_key

STEP_COUNT = 250
KEY = compute_project_key("p")


class SteppedThread(threading.Thread):
    def __init__(self, operation):
        super().__init__(daemon=True)
        self._operation = operation
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self.holds_index_lock = self.is_done = False
        self.outcome = None
        self.start()
        assert self._paused.acquire(timeout=60)

    def run(self):
        try:
            self.outcome = self._operation()
        except Exception as error:
            self.outcome = error
        self.is_done = True
        self._paused.release()

    def pause(self):
        self._paused.release()
        self._resumed.acquire()

    def run_step(self):
        self._resumed.release()
        assert self._paused.acquire(timeout=60)


@pytest.fixture
def stepped_transactions(monkeypatch, repository):
    """Pause a SteppedThread before each transaction, unless it holds the index's short lock."""
    begin_transaction = type(repository.store).begin_transaction
    lock_writes = IndexDirectory.lock_writes

    def pause_and_begin(store, key, mode):
        thread = threading.current_thread()
        if isinstance(thread, SteppedThread) and not thread.holds_index_lock:
            thread.pause()
        return begin_transaction(store, key, mode)

    @contextmanager
    def track_lock(directory):
        with lock_writes(directory):
            threading.current_thread().holds_index_lock = True
            try:
                yield
            finally:
                threading.current_thread().holds_index_lock = False

    monkeypatch.setattr(type(repository.store), "begin_transaction", pause_and_begin)
    monkeypatch.setattr(IndexDirectory, "lock_writes", track_lock)
    set_project_limits(monkeypatch, PAGE_ROW_COUNT=4, SCAN_ROW_COUNT=7, MAX_SMALL_CHANGE_ENTRIES=5)


@dataclass(frozen=True)
class Model:
    exists: bool = False
    confirmed: dict = field(default_factory=dict)
    imported: frozenset = frozenset()
    terms: dict = field(default_factory=dict)

    def confirm(self, segment_id, unit):
        confirmed = self.confirmed | {(segment_id, unit.target_lang): unit}
        confirmed = {key: value for key, value in confirmed.items() if value.target}
        return Model(self.exists or bool(unit.target), confirmed, self.imported, self.terms)

    def add_entries(self, units, terms):
        terms = self.terms | {term[:2]: term for term in terms}
        return Model(True, self.confirmed, self.imported.union(units), terms)

    def list_texts(self):
        """Return what `read_store` and `read_index` should."""
        segments = sorted(unit[:2] for unit in (*self.confirmed.values(), *self.imported))
        return (segments, sorted(self.terms.values())) if self.exists else None


class Machine:
    def __init__(self, repository, replica, seed):
        self.repository, self.replica, self.random = repository, replica, Random(seed)
        self.model = Model()
        self.unindexed_model = None  # without the import that is committed but not yet returned
        self.importer = self.exporter = None
        self.lacks_index = True
        self.event_names = set()

    def confirm_segment(self):
        segment_id, region = str(self.random.randrange(6)), self.random.choice(["", "de-CH"])
        target = self.random.choice(["", *[f"Ziel {self.random.random()}"] * 3])
        unit = MemoryUnit(f"confirmed {segment_id} {region}", target, "", region)
        self.repository.confirm_segment("p", EN_DE, segment_id, unit)
        self.model = self.model.confirm(segment_id, unit)
        if self.unindexed_model:
            self.unindexed_model = self.unindexed_model.confirm(segment_id, unit)

    def erase_project(self):
        if self.model.exists or (self.importer and not self.import_is_erased):
            self.repository.delete("p")
            self.model, self.unindexed_model = Model(), None
            self.import_is_erased = self.export_is_erased = True

    def advance_import(self):
        if not self.importer:
            return self._start_import()
        self.importer.run_step()
        if self.pending_entries and not self.import_is_erased:
            committed_model = self.model.add_entries(*self.pending_entries)
            if self.importer.is_done or self.read_store() != self.model.list_texts():
                self.unindexed_model, self.model = self.model, committed_model
                self.pending_entries = None
        if self.importer.is_done:
            expected_types = (int, ProjectConflictError) if self.import_is_erased else int
            assert isinstance(self.importer.outcome, expected_types)
            self.event_names.add(type(self.importer.outcome).__name__)
            self.importer = self.unindexed_model = None

    def _start_import(self):
        numbers = self.random.sample(range(60), self.random.choice([2, 12]))
        if self.random.random() < 0.3:
            terms = [Entry(f"term {n % 15}", "Begriff", self.random.random() < 0.5) for n in numbers]  # fmt: skip
            self.pending_entries = [], terms
            self.importer = SteppedThread(lambda: self.repository.add_terms("p", EN_DE, terms))
        else:
            units = [MemoryUnit(f"imported {n}", f"Einheit {n}") for n in numbers]
            self.pending_entries = units, []
            self.importer = SteppedThread(lambda: self.repository.add_segments("p", EN_DE, units))
        self.importer.run_step()  # binds the import to the project
        self.import_is_erased = False

    def advance_export(self):
        if not self.exporter:
            self.exporter = SteppedThread(lambda: list(self.repository.iter_segments("p", EN_DE)))
            self.export_models, self.export_is_erased = [self.model], False
        self.exporter.run_step()
        if self.exporter.is_done:
            self._check_export(self.exporter.outcome, self.export_models)
            self.exporter = None

    def _check_export(self, units, models):
        if not models[0].exists:
            assert isinstance(units, ProjectNotFoundError)
        elif self.export_is_erased:
            assert isinstance(units, ProjectConflictError)
        else:
            self.event_names.add("export")
            imported = [unit for unit in units if unit.source.startswith("imported")]
            assert sorted(imported) == sorted(models[0].imported)
            confirmed = {unit.source: unit for unit in units if unit not in imported}
            assert len(confirmed) + len(imported) == len(units)
            versions = [{unit.source: unit for unit in m.confirmed.values()} for m in models]
            for source in set(confirmed).union(*versions):
                assert confirmed.get(source) in [version.get(source) for version in versions]

    def update_replica(self):
        if self.replica.get_index(KEY).update().needs_build and not self.importer:
            self.replica.get_index(KEY).build(blocking=True)
        if not self.importer:
            assert read_index(self.replica, "p") == self.model.list_texts()

    def read_store(self):
        try:
            units = list(self.repository.iter_segments("p", EN_DE))
        except ProjectNotFoundError:
            return None
        terms = self.repository.list_terms("p", EN_DE)
        expected_counts = [("en-de", len(units), len(terms))] if units or terms else []
        assert self.repository.count_entries("p") == expected_counts
        return sorted(unit[:2] for unit in units), sorted(terms)

    def check_invariants(self):
        assert self.read_store() == self.model.list_texts()
        allowed = [self.model.list_texts()]
        if self.unindexed_model:
            # A project that this import creates has no index until the import returns.
            allowed += [self.unindexed_model.list_texts(), *[None] * self.lacks_index]
        actual = read_index(self.repository, "p")
        assert actual in allowed
        self.lacks_index = actual is None
        if self.exporter:
            self.export_models.append(self.model)


@pytest.mark.usefixtures("stepped_transactions")
@pytest.mark.parametrize("seed", range(2))
def test_interleaved_operations_agree_with_reference_model(store, repository, tmp_path, seed):
    replica = store.locate_replica(tmp_path / "replica").open_repository()
    machine = Machine(repository, replica, seed)
    weights = {
        machine.confirm_segment: 12,
        machine.advance_import: 40,
        machine.advance_export: 12,
        machine.update_replica: 5,
        machine.erase_project: 1,
    }
    with closing(replica.store):
        for _ in range(STEP_COUNT):
            (operation,) = machine.random.choices(list(weights), list(weights.values()))
            operation()
            machine.check_invariants()
        while machine.importer:
            machine.advance_import()
            machine.check_invariants()
        while machine.exporter:
            machine.advance_export()
        assert machine.event_names >= {"int", "export"}
        if machine.model.exists:
            incremental_dump = dump_index(repository, "p")
            repository.get_index(KEY).directory.remove_all()
            repository.get_index(KEY).build(blocking=True)
            assert dump_index(repository, "p") == incremental_dump
