"""torch_geometric's layers on each form of a graph, against the CPU."""

import copy

import pytest
import torch
from helpers import assert_matches, random

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
NODES = 40
LAYERS = {
    "GCN": lambda nn, a, b: nn.GCNConv(a, b),
    "SAGE": lambda nn, a, b: nn.SAGEConv(a, b),
    "SAGE, largest": lambda nn, a, b: nn.SAGEConv(a, b, aggr="max"),
    "GIN": lambda nn, a, b: nn.GINConv(torch.nn.Linear(a, b)),
    "GAT": lambda nn, a, b: nn.GATConv(a, b, heads=2, concat=False),
}


@pytest.mark.parametrize("form", ["csr", "coo", "edges"])
@pytest.mark.parametrize("layer", LAYERS)
def test_training(layer, form):
    from torch_geometric import nn, utils
    from torch_geometric.data import Data

    edges = (torch.rand(NODES, NODES) < 0.1).nonzero().T
    graph = Data(random(NODES, 9), edges, y=torch.randint(3, (NODES,)))
    layers = torch.nn.ModuleList([LAYERS[layer](nn, 9, 8), LAYERS[layer](nn, 8, 3)])
    convert = {"csr": utils.to_torch_csr_tensor, "coo": utils.to_torch_coo_tensor}.get(form)

    def train(device):
        data, net = graph.clone().to(device), copy.deepcopy(layers).to(device)
        links = convert(data.edge_index, size=NODES) if convert else data.edge_index
        steps = torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(3):
            steps.zero_grad()
            scores = net[1](net[0](data.x, links).relu(), links)
            torch.nn.functional.cross_entropy(scores, data.y).backward()
            steps.step()
        return scores, torch.cat([weight.flatten() for weight in net.parameters()])

    for got, want in zip(train("ocl"), train("cpu"), strict=True):
        assert_matches(got, want)
