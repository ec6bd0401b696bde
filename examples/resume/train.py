"""A training loop that saves a checkpoint on SIGTERM, and resumes from it in its next attempt."""

import json
import os
import signal
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path(os.environ["CHECKPOINTS"], "latest.pt")
STEPS = int(os.environ["STEPS"])
SAVE_EVERY = 1000  # A node that is lost sends no signal.

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

has_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
dist.init_process_group("nccl" if has_gpu else "gloo")
model = DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

step = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT, map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
first_step = step
print(f"starting at step {step}")


def save() -> None:
    if dist.get_rank() == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        # A process that is killed while it writes must leave the last checkpoint whole.
        torch.save(state, partial := CHECKPOINT.with_suffix(".partial"))
        partial.replace(CHECKPOINT)
        print(f"saved step {step}")
    dist.barrier()


def any_rank_is_stopping() -> bool:
    """The signal reaches each rank at another moment, and all must stop at the same step."""
    votes = torch.tensor(int(stopping.is_set()), device=device)
    dist.all_reduce(votes)
    return bool(votes)


while step < STEPS:
    inputs = torch.randn(32, 8, device=device)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    if any_rank_is_stopping():
        save()
        break
    if step % SAVE_EVERY == 0:
        save()

if dist.get_rank() == 0:
    Path(os.environ["BROKER_RESULT"]).write_text(json.dumps({"from": first_step, "to": step}))
dist.destroy_process_group()
