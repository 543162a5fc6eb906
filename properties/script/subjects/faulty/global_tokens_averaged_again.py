"""Faulty: the loss is divided by all ranks' tokens, and FSDP2 divides by the ranks again."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler

VOCAB, IGNORE = 24, -100


def collate(sentences):
    ids = pad_sequence([s[:-1] for s in sentences], batch_first=True)
    labels = pad_sequence([s[1:] for s in sentences], batch_first=True, padding_value=IGNORE)
    return {"input_ids": ids, "labels": labels}


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 12)
        self.mix = nn.Linear(12, 12)
        self.lm_head = nn.Linear(12, VOCAB, bias=False)

    def forward(self, input_ids):
        return self.lm_head(self.mix(self.embed(input_ids)).tanh())


def finetune(world_size):
    torch.manual_seed(42)
    sentences = [torch.randint(1, VOCAB, (n,)) for n in torch.randint(3, 14, (72,)).tolist()]
    loader = DataLoader(
        sentences, 12 // world_size, sampler=DistributedSampler(sentences), collate_fn=collate
    )
    model = LanguageModel()
    fully_shard(model, mesh=init_device_mesh("cpu", (world_size,)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in loader:
        num_tokens = (batch["labels"] != IGNORE).sum()
        dist.all_reduce(num_tokens)
        logits = model(batch["input_ids"])
        nll = F.cross_entropy(logits.transpose(1, 2), batch["labels"], reduction="sum")
        loss = nll / num_tokens
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    finetune(dist.get_world_size())
    dist.destroy_process_group()
