"""LanceDB and Chroma over a corpus's texts and vectors. Their indexes are kept beside it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.index import FTS, Bitmap, HnswSq

from benchmarks.corpus import Corpus, project_of
from memoryd.store.search import Floats

HITS = 10
# The breadth of an HNSW search, which is Chroma's default. LanceDB's own misses far more.
_EF = 100
_NAME = "passages"


class Lance:
    """Hybrid search: one HNSW graph, the full-text index, and a bitmap index of the projects."""

    name = "LanceDB"

    def __init__(self, corpus: Corpus) -> None:
        self._table = lancedb.connect(_kept(corpus, "lancedb", self._build)).open_table(_NAME)

    @staticmethod
    def _build(corpus: Corpus, folder: Path) -> None:
        vectors, rows = corpus.vectors(), range(corpus.size)
        columns = {
            "row": pa.array(rows),
            "project": [project_of(row) for row in rows],
            "text": corpus.texts(),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
        table = lancedb.connect(folder).create_table(_NAME, pa.table(columns))
        table.create_index("vector", config=HnswSq(distance_type="cosine", num_partitions=1))
        table.create_index("text", config=FTS(with_position=False))
        table.create_index("project", config=Bitmap())

    def search(self, query: str, vector: Floats, project: str | None) -> list[int]:
        return self._rows(
            self._table.search(query_type="hybrid").vector(vector).text(query), project
        )

    def nearest(self, vector: Floats, project: str | None) -> list[int]:
        return self._rows(self._table.search(vector), project)

    @staticmethod
    def _rows(search: Any, project: str | None) -> list[int]:
        if project:
            search = search.where(f"project = '{project}'", prefilter=True)
        search = search.distance_type("cosine").ef(_EF).select(["row", "text"]).limit(HITS)
        return [hit["row"] for hit in search.to_list()]


class Chroma:
    """Search by vector alone: run locally, Chroma has no ranking by keyword."""

    name = "Chroma"

    def __init__(self, corpus: Corpus) -> None:
        client = self._client(_kept(corpus, "chroma", self._build))
        self._collection = client.get_collection(_NAME, embedding_function=None)

    @staticmethod
    def _client(folder: Path) -> Any:
        import chromadb  # Only this needs it.
        from chromadb.config import Settings

        return chromadb.PersistentClient(folder, Settings(anonymized_telemetry=False))

    def _build(self, corpus: Corpus, folder: Path) -> None:
        client = self._client(folder)
        index = {"hnsw": {"space": "cosine", "ef_search": _EF}}
        collection = client.create_collection(_NAME, configuration=index, embedding_function=None)
        texts, vectors, batch = corpus.texts(), corpus.vectors(), client.get_max_batch_size()
        for start in range(0, corpus.size, batch):
            rows = range(start, min(start + batch, corpus.size))
            collection.add(
                ids=[str(row) for row in rows],
                documents=texts[start : rows.stop],
                embeddings=vectors[start : rows.stop],
                metadatas=[{"project": project_of(row)} for row in rows],
            )

    def search(self, query: str, vector: Floats, project: str | None) -> list[int]:
        return self.nearest(vector, project)

    def nearest(self, vector: Floats, project: str | None) -> list[int]:
        where = {"project": project} if project else None
        found = self._collection.query([vector], n_results=HITS, where=where, include=["documents"])
        return [int(row) for row in found["ids"][0]]


def _kept(corpus: Corpus, name: str, build: Callable[[Corpus, Path], None]) -> Path:
    folder, finished = corpus.folder / name, corpus.folder / f"{name}.finished"
    if not finished.exists():
        print(f"building {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        build(corpus, folder)
        finished.touch()
    return folder
