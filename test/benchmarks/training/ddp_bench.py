"""One rank of torch's DistributedDataParallel over Gloo, on a model whose backward pass computes nothing."""
import json
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

job = json.loads(sys.argv[1])
rank, size = int(os.environ["RANK"]), job["ranks"]
torch.set_num_threads(1)
dist.init_process_group("gloo", init_method="file://" + job["store"], rank=rank, world_size=size)
ready = [torch.empty(shape) for shape in job["shapes"]]


class HandOver(torch.autograd.Function):
    @staticmethod
    def forward(context, total, parameter, index):
        context.index = index
        return total.clone()

    @staticmethod
    def backward(context, upstream):
        # Autograd keeps a fresh alias as the gradient, where it would copy the tensor itself.
        return upstream, ready[context.index].detach(), None


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tensors = torch.nn.ParameterList(torch.zeros(shape) for shape in job["shapes"])

    def forward(self, total):
        for index, parameter in enumerate(self.tensors):
            total = HandOver.apply(total, parameter, index)
        return total


def time_backward(model):
    times = []
    for _ in range(job["warmUp"] + job["steps"]):
        for gradient in ready:
            gradient.fill_(rank + 1)
        model.zero_grad(set_to_none=True)
        loss = model(torch.zeros(()))
        dist.barrier()
        start = time.perf_counter()
        loss.backward()
        times.append(1000 * (time.perf_counter() - start))
    times = torch.tensor(times[job["warmUp"]:])
    dist.all_reduce(times, op=dist.ReduceOp.MAX)
    return times


autograd = time_backward(Model()).median()
results = {}
for name, options in job["variants"].items():
    model = DistributedDataParallel(Model(), **options)
    results[name] = (time_backward(model) - autograd).tolist()
    assert all((parameter.grad == (size + 1) / 2).all() for parameter in model.parameters())
if rank == 0:
    print(json.dumps({"version": torch.__version__, "autograd": autograd.item(), "times": results}))
dist.destroy_process_group()
