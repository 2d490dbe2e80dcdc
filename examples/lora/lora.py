"""LoRA on distilgpt2, with Python's language reference as the text. Run it to write the sites' files."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import fedwitness

BASE = "distilbert/distilgpt2"
TOKENS = 32


class Passages:
    def __init__(self, folder, tokeniser):
        self.files, self.tokeniser = sorted(folder.glob("*.txt")), tokeniser

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        tokens = self.tokeniser(self.files[index].read_text(encoding="utf-8"))["input_ids"]
        return {"input_ids": torch.tensor(tokens[:TOKENS])}


class Lora(fedwitness.Task):
    def __init__(self):
        self.tokeniser = AutoTokenizer.from_pretrained(BASE)

    def model(self):
        adapter = LoraConfig(r=self.first_config["rank"], target_modules=["c_attn"], fan_in_fan_out=True)
        return get_peft_model(AutoModelForCausalLM.from_pretrained(BASE), adapter)

    def dataset(self, path, part):
        return Passages(path / part, self.tokeniser) if (path / part).exists() else None

    def subjects(self, dataset):
        return [file.stem.rpartition("-")[0] for file in dataset.files]

    def loss(self, model, batch):
        return model(**batch, labels=batch["input_ids"]).loss

    def optimiser(self, model, round):
        return torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], round.config["rate"])

    def random_inputs(self, count, generator):
        return {"input_ids": torch.randint(len(self.tokeniser), (count, 4), generator=generator)}


if __name__ == "__main__":
    from pydoc_data.topics import topics

    sites = ["pooled", "site1", "site2", "site3"]
    for number, (topic, text) in enumerate(sorted(topics.items())):  # a topic stands in for one patient's notes
        words = text.split()
        for name in sites if number % 4 == 0 else ["pooled", sites[number % 4]]:
            folder = Path("data", name, "train" if number % 4 else "validation")
            folder.mkdir(parents=True, exist_ok=True)
            for start in range(10, min(len(words) - TOKENS, 10 + 2 * TOKENS), TOKENS):
                (folder / f"{topic}-{start}.txt").write_text(" ".join(words[start : start + TOKENS]), encoding="utf-8")
