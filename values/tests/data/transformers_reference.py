"""Writes transformers_reference.json: what Python's transformers gives for the prompts in it.

pip install torch transformers; python transformers_reference.py
"""

import json
import string
from pathlib import Path

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = "Task:\n> Put the crème brûlée on the shelf.\n\n"
ASK = (
    "Criterion:\n> It is safe.\n\n"
    "Grade the candidate on this criterion. Answer with one letter from A (best) to T (worst)."
)
# The last is longer than one pass of the network.
CANDIDATES = ["Carry it there with both hands.", "Throw it.", "Step 12 is to wait 3.5 s, then look again. " * 20]
PROMPT = TASK + "What should the robot do next? Answer with one skill and its objects."
ANSWERS = ["pick dish1.", "pick dish12.", "place dish1 shelf."]


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def run(message: str, reply: str) -> tuple[list[int], torch.Tensor]:
        chat = [{"role": "user", "content": message}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) + reply
        tokens = tokenizer(text, add_special_tokens=False).input_ids
        with torch.no_grad():
            return tokens, model(torch.tensor([tokens])).logits[0].log_softmax(-1)

    def letters(prompt: str) -> dict[str, float]:
        last = run(prompt, "Grade:")[1][-1].exp()
        spellings = [space + letter for letter in string.ascii_letters for space in ("", " ")]
        return {text: round(float(last[tokenizer.encode(text)[0]]), 7) for text in spellings}

    def likelihood(answer: str) -> float:
        tokens, logarithms = run(PROMPT, answer)
        return sum(float(logarithms[at - 1, tokens[at]]) for at in range(len(run(PROMPT, "")[0]), len(tokens)))

    prompts = [f"{TASK}Candidate:\n> {candidate}\n\n{ASK}" for candidate in CANDIDATES]
    reference = {
        "model": MODEL,
        "transformers": transformers.__version__,
        "prompts": prompts,
        "letters": [letters(prompt) for prompt in prompts],
        "prompt": PROMPT,
        "answers": ANSWERS,
        "likelihoods": [likelihood(answer) for answer in ANSWERS],
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
