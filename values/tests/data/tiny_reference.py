"""Writes tiny_reference.json: what Python's transformers gives for the tiny models of tiny_models.rs.

pip install torch transformers; python tiny_reference.py
"""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers

VOCABULARY = [chr(code) for code in range(33, 127)] + [" ", "\n", "<s>"]
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": len(VOCABULARY),
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
}
LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": {"model_type": "llama", "tie_word_embeddings": False},
    "llama3": {"model_type": "llama", "tie_word_embeddings": True, "rope_scaling": LLAMA_3},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True, "sliding_window": 4, "use_sliding_window": False},
}
# It is longer than one pass of the network.
PROMPT = "Put the cup on shelf 12. " * 12
ANSWERS = ["pick cup.", "pick can.", "pick cups.", "place cup.", "wait"]


def numbers(name: str, count: int) -> torch.Tensor:
    """The same weights as the test makes, so that none need be stored."""
    noise = [zlib.crc32(f"{name} {place}".encode()) ** 2 % 1009 / 1009 - 0.5 for place in range(count)]
    return torch.tensor(noise) * 0.5 + ("norm" in name)


def likelihoods(config: dict[str, Any]) -> list[float]:
    settings = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
    model = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.float32).eval()
    for name, weight in model.named_parameters():
        weight.copy_(numbers(name, weight.numel()).view_as(weight))

    def likelihood(answer: str) -> float:
        tokens = [VOCABULARY.index(token) for token in ["<s>", *PROMPT, "\n", *answer]]
        logarithms = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
        return sum(float(logarithms[at - 1, tokens[at]]) for at in range(len(tokens) - len(answer), len(tokens)))

    return [round(likelihood(answer), 5) for answer in ANSWERS]


def main() -> None:
    torch.set_grad_enabled(False)
    models = {name: {"config": SIZES | own, "likelihoods": likelihoods(SIZES | own)} for name, own in CONFIGS.items()}
    reference = {"transformers": transformers.__version__, "prompt": PROMPT, "answers": ANSWERS, "models": models}
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
