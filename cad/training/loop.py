"""The training loop: seeded, resumable, with averaged weights and early stopping."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from rich.progress import Progress, TimeElapsedColumn
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from cad.config.training import Schedule
from cad.errors import CadError
from cad.threads import useful_cores
from cad.training.checkpoint import Checkpoint, History
from cad.training.run import Run

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.9, nesterov=True),
    "rmsprop": torch.optim.RMSprop,
}
_WARMUP_SHARE = 0.04
_AVERAGED_SHARE = 0.04  # of all steps: how far back the averaged weights remember
_PLATEAU_EPOCHS, _PLATEAU_FACTOR = 2, 1 / 3
_MAX_GRADIENT_NORM = 10.0
_CHECKPOINT_SECONDS = 60

# The network's input, then what the loss needs.
Sample = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Task:
    name: str
    network: nn.Module
    items: Sequence[Any]
    draw: Callable[[Any, np.random.Generator], Sample]  # one augmented sample of an item
    loss: Callable[..., Tensor]  # the network's output, then the rest of the sample
    validate: Callable[[Any], dict[str, float]]  # the first figure decides; higher is better
    schedule: Schedule
    frozen: Sequence[nn.Module] = ()
    on_device: Callable[[Tensor], Tensor] | None = None  # augments a whole batch of inputs where the network is
    untrained: tuple[str, ...] = ()  # parts that the starting weights lack, which learn at the full rate


class Samples(Dataset):
    """Sample number n is the same in every run, so a resumed run sees what an unbroken one would."""

    def __init__(self, task: Task, per_epoch: int) -> None:
        self.items, self.draw, self.seed, self.per_epoch = task.items, task.draw, task.schedule.seed, per_epoch
        self.epoch, self.order = -1, np.empty(0, int)

    def __getitem__(self, number: int) -> Sample:
        epoch, position = divmod(number, self.per_epoch)
        if epoch != self.epoch:
            self.epoch, self.order = epoch, np.random.default_rng([self.seed, 0, epoch]).permutation(self.per_epoch)
        item = self.items[self.order[position] % len(self.items)]
        return self.draw(item, np.random.default_rng([self.seed, 1, number]))


def as_network(module: nn.Module, precision: str = "float32") -> Callable[..., Any]:
    """A torch module as the stages call it: arrays in, and its array or named arrays out."""

    def predict(*inputs: np.ndarray) -> Any:
        device = next(module.parameters()).device
        with torch.no_grad(), _autocast(device, precision):
            outputs = module.eval()(*(torch.from_numpy(array).to(device) for array in inputs))
        return tree_map_only(Tensor, lambda tensor: tensor.float().cpu().numpy(), outputs)

    return predict


def fit(task: Task, run: Run, fingerprint: str) -> History:
    """Leaves `task.network` with the weights that were best on val."""
    schedule, network = task.schedule, task.network
    epoch_steps = math.ceil(len(task.items) * schedule.repeats / schedule.batch_size)
    total_steps = epoch_steps * schedule.epochs
    optimizer = prepare(task, run.device, fine_tuning=run.start_from is not None)
    averaged = ModelEmaV3(network, decay=1 - 1 / max(_AVERAGED_SHARE * total_steps, 1), use_warmup=True)
    best = copy.deepcopy(network)
    checkpoint = Checkpoint(
        run.folder / "checkpoints" / f"{task.name}.safetensors",
        fingerprint,
        {"network": network, "averaged": averaged.module, "best": best},
        optimizer,
    )
    history = checkpoint.restore()

    def end_epoch() -> None:
        figures = task.validate(as_network(averaged.module, schedule.precision))
        epoch = history.step // epoch_steps
        losses = {"loss": history.loss_sum / epoch_steps} if epoch else {}
        history.epochs.append({"epoch": epoch, **losses, **figures})
        history.loss_sum = 0.0
        deciding = next(iter(figures))
        if len(history.epochs) == 1 or figures[deciding] > history.epochs[history.best_index][deciding]:
            history.best_index = len(history.epochs) - 1
            best.load_state_dict(averaged.module.state_dict())
        checkpoint.save(history)
        minutes_left = history.seconds / max(history.step, 1) * (total_steps - history.step) / 60
        note = f"{minutes_left:.0f} min left" if epoch else "the starting weights"
        shown = "  ".join(f"{name} {value:.3f}" for name, value in (losses | figures).items())
        run.console.print(f"{task.name} {epoch}/{schedule.epochs}  {shown}  ({note})")

    def is_stale() -> bool:
        return len(history.epochs) - 1 - history.best_index >= schedule.patience

    if history.step:
        run.console.print(f"{task.name}: resuming at step {history.step} of {total_steps}")
    elif run.start_from and not task.untrained and not history.epochs:
        # The starting model competes too, so fine-tuning never ends worse on val.
        end_epoch()

    batches = DataLoader(
        Samples(task, epoch_steps * schedule.batch_size),
        schedule.batch_size,
        sampler=range(history.step * schedule.batch_size, total_steps * schedule.batch_size),
        num_workers=0 if run.device.type == "cpu" else useful_cores(),
    )
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=run.console, transient=True, disable=not run.console.is_terminal) as bar:
        bar_task = bar.add_task(task.name, total=total_steps, completed=history.step)
        clock = last_saved = time.monotonic()
        for batch in batches:
            if is_stale():
                run.console.print(f"{task.name}: stopping early, no gain on val for {schedule.patience} epochs")
                break
            torch.manual_seed(schedule.seed * 1_000_003 + history.step)
            history.loss_sum += step(task, optimizer, batch, run.device, _rate_share(schedule, history, total_steps))
            averaged.update(network, history.step + 1)
            history.step += 1
            history.seconds, clock = history.seconds + time.monotonic() - clock, time.monotonic()
            bar.advance(bar_task)
            if history.step % epoch_steps == 0:
                end_epoch()
            elif clock - last_saved > _CHECKPOINT_SECONDS:
                checkpoint.save(history)
                last_saved = clock
    if history.kept_the_start:
        run.console.print(f"{task.name}: no epoch did better on val than the starting weights")
    kept = [best, averaged.module] if schedule.blend_with_last else [best]
    network.load_state_dict(mean_state([module.state_dict() for module in kept]))
    network.eval()
    return history


def mean_state(states: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Networks that were fine-tuned from one start can be averaged, and the mean is steadier than any of them."""
    return {name: sum(state[name] for state in states) / len(states) for name in states[0]}  # type: ignore[misc]


def step(task: Task, optimizer: torch.optim.Optimizer, batch: list[Tensor], device: torch.device, rate: float) -> float:
    task.network.train()
    for part in task.frozen:
        part.eval()
    for group in optimizer.param_groups:
        group["lr"] = group["peak_rate"] * rate
    inputs, *targets = (tensor.to(device).float() for tensor in batch)
    inputs = task.on_device(inputs) if task.on_device else inputs
    with _autocast(device, task.schedule.precision):
        outputs = task.network(inputs.contiguous(memory_format=torch.channels_last))
    loss = task.loss(tree_map_only(Tensor, Tensor.float, outputs), *targets)
    if not loss.isfinite():
        raise CadError(f"{task.name}: the loss is no longer a number; lower the learning_rate")
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(task.network.parameters(), _MAX_GRADIENT_NORM)
    optimizer.step()
    return loss.item()


def _autocast(device: torch.device, precision: str) -> torch.autocast:
    is_reduced = _has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=is_reduced)


@cache
def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _rate_share(schedule: Schedule, history: History, total_steps: int) -> float:
    if schedule.rate_policy == "plateau":
        return _PLATEAU_FACTOR ** _plateaus(history)
    warmup = min(1.0, (history.step + 1) / max(_WARMUP_SHARE * total_steps, 1))
    return warmup * (0.01 + 0.99 * (1 + math.cos(math.pi * history.step / total_steps)) / 2)


def _plateaus(history: History) -> int:
    """Counted from the history each time, so that a resumed run has the same rate."""
    best, stale, count = -math.inf, 0, 0
    for epoch in history.epochs:
        score = next(value for name, value in epoch.items() if name not in ("epoch", "loss"))
        best, stale = (score, 0) if score > best else (best, stale + 1)
        count += stale > 0 and stale % _PLATEAU_EPOCHS == 0
    return count


def prepare(task: Task, device: torch.device, fine_tuning: bool) -> torch.optim.Optimizer:
    """Moves and freezes the network, and returns its optimiser."""
    schedule, network = task.schedule, task.network
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for part in task.frozen:
        part.requires_grad_(False)
    rate = schedule.learning_rate * (schedule.fine_tune_rate_factor if fine_tuning else 1)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            peak_rate = rate * (schedule.backbone_rate_factor if name.startswith("backbone.") else 1)
            peak_rate = schedule.learning_rate if name.startswith(task.untrained) else peak_rate
            groups.setdefault((peak_rate, schedule.weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    return _OPTIMIZERS[schedule.optimizer](
        [{"params": members, "peak_rate": peak, "weight_decay": decay} for (peak, decay), members in groups.items()],
        lr=rate,
    )
