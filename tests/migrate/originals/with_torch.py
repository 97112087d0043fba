"""Language models that PyTorch trains and saves."""

import torch
from common import CHARACTERS, SENTENCES, WORDS, ids_of, record
from torch import nn


class WordModel(nn.Module):
    """The layers have the names of PyTorch's word language model example."""

    def __init__(self, rnn, tied=False):
        super().__init__()
        self.encoder, self.rnn = nn.Embedding(len(WORDS), rnn.input_size), rnn
        self.decoder = nn.Linear(rnn.hidden_size, len(WORDS))
        if tied:
            self.decoder.weight = self.encoder.weight

    def forward(self, ids):
        return self.decoder(self.rnn(self.encoder(ids))[0])


class CharacterModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(len(CHARACTERS), 6)
        self.head = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, len(CHARACTERS)))

    def forward(self, ids):
        return self.head(self.gru(torch.eye(len(CHARACTERS))[ids])[0])


def trained(names, model, tokens=WORDS):
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for sentence in SENTENCES * 50:
        ids = torch.tensor(ids_of(sentence, tokens)).long()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(ids[:-1]), ids[1:]).backward()
        optimizer.step()
    record(names, lambda ids: model(torch.tensor(ids).long()).softmax(-1).detach().numpy(), tokens)
    return model, optimizer


torch.manual_seed(0)
stream = {"_use_new_zipfile_serialization": False}

model, _ = trained("torch-lstm.pt", WordModel(nn.LSTM(4, 4, 2)))
torch.save(model.state_dict(), "torch-lstm.pt")

model, optimizer = trained("torch-tied.pt torch-both.pth", WordModel(nn.LSTM(4, 4, 2), tied=True))
torch.save(model, "torch-tied.pt")
both = {"model": model, "state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}
torch.save(both | {"itos": WORDS, "epoch": 50}, "torch-both.pth", **stream)

model, _ = trained("torch-relu.pt", WordModel(nn.RNN(3, 5, nonlinearity="relu")))
torch.save(model, "torch-relu.pt", **stream)

model, _ = trained("torch-characters.pt", CharacterModel(), CHARACTERS)
torch.save({"net": model, "tokens": tuple(CHARACTERS)}, "torch-characters.pt")

grid = torch.arange(12.0).reshape(3, 4)
views = {"grid": grid, "turned": grid.T, "part": grid[1:, ::2], "wide": grid[0, :1].expand(2, 2)}
views |= {"half": grid.bfloat16(), "count": torch.tensor(7), "none": grid[:0]}
views["sparse"] = grid.to_sparse()
torch.save(views, "../torch-views.pt")
torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, place: None)
torch.save(views, "../torch-views-cuda.pt", **stream)
