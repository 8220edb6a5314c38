"""How many changed values are linked as possible conflicts, and how many pairs that both hold."""

from pathlib import Path

from memoryd.models.embedder import load_embedder
from memoryd.schemas.settings import Settings
from memoryd.text.conflicts import may_conflict
from memoryd.workers.dedup.kinship import Kinship


def main() -> None:
    lines = Path(__file__).with_name("conflict_pairs.txt").read_text("utf-8").splitlines()
    meaning = Kinship(load_embedder(Settings().embedding.model))
    for name, kinship in (("with the embedder", meaning), ("by wording alone", None)):
        for sign, label in (("+", "changed values"), ("-", "pairs that both hold")):
            pairs = [line[2:].split(" | ") for line in lines if line.startswith(sign)]
            linked = sum(may_conflict(first, second, kinship) for first, second in pairs)
            print(f"{name}: {linked} of {len(pairs)} {label} are linked")


if __name__ == "__main__":
    main()
