"""Tiny ONNX models, in which each known word is an axis of its own."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer, models, pre_tokenizers

# The words of a group mean the same. Every other word means nothing.
MEANINGS = [("puppy", "dog"), ("kitten", "cat"), ("invoice", "bill")]


def write_model(folder, dimensions, shift=0, files=None):
    """`shift` moves each meaning to another's axis. `files` maps more names to their JSON."""
    vocabulary, table = {"?": 0}, [np.zeros(dimensions, np.float32)]
    for n, words in enumerate(MEANINGS):
        for word in words:
            vocabulary[word] = len(table)
            table.append(np.eye(dimensions, dtype=np.float32)[(n + shift) % len(MEANINGS)])
    folder.mkdir(exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, None, dimensions])],
        [numpy_helper.from_array(np.stack(table), "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    save(model, folder / "model.onnx")
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def write_reranker(folder, favourite):
    """A cross-encoder whose score counts one word, in the second text of a pair alone."""
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({"?": 0, favourite: 1}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    inputs = ["input_ids", "token_type_ids"]
    graph = helper.make_graph(
        [
            helper.make_node("Mul", inputs, ["found"]),
            helper.make_node("Cast", ["found"], ["counts"], to=TensorProto.FLOAT),
            helper.make_node("ReduceSum", ["counts"], ["logits"]),
        ],
        "count",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, None]) for name in inputs],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1])],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    save(model, folder / "model.onnx")
    return str(folder)
