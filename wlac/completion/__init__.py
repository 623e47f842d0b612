"""The completion engine of every model family: model loading, normalization and project reranking.

Glossary terms get their priority in `glossary_rerank`. P_b and the energy's features are in
`wlac.guided` (`recall`, `energy_features`), the energy and its loss in `models/guided/heads.py`.
"""
