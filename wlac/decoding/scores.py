"""The next-token probabilities of the cached nodes, in host memory."""

from collections.abc import Sequence

from wlac.arrays import FloatArray, IntArray

Ranking = list[tuple[float, int]]
"""(probability, column) pairs, in descending order."""


class HostScores:
    def __init__(self, table: FloatArray) -> None:
        self.table = table  # [cache rows, output columns]

    def get_top_k(self, rows: Sequence[int], columns: IntArray, count: int) -> list[Ranking]:
        """Return the `count` most probable of `columns`, for each of `rows`."""
        rankings = []
        for row in rows:
            probabilities, top_columns = self.table[row].take(columns), columns
            if len(columns) > count:
                top_indices = probabilities.argpartition(-count)[-count:]
                probabilities, top_columns = probabilities[top_indices], columns[top_indices]
            pairs = zip(probabilities.tolist(), top_columns.tolist(), strict=True)
            rankings.append(sorted(pairs, reverse=True))
        return rankings

    def get_ranking_above(
        self, row: int, columns: IntArray, min_probability: float, max_count: int
    ) -> Ranking:
        """Return the most probable of those `columns` that reach `min_probability`."""
        probable_columns = columns[self.table[row].take(columns) >= min_probability]
        return self.get_top_k([row], probable_columns, max_count)[0]

    def get_probabilities(self, rows: Sequence[int], columns: Sequence[int]) -> list[float]:
        """Return `table[rows[i], columns[i]]` for each i, up to the shorter length."""
        return list(map(self.table.item, rows, columns, strict=False))
