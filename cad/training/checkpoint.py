"""Everything that an interrupted run needs to go on, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn
from torch.optim import Optimizer

from cad.errors import CadError
from cad.files import write_atomically


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # of the epoch under way
    epochs: list[dict[str, float]] = field(default_factory=list)  # epoch, loss and the val figures
    best_index: int = 0

    @property
    def kept_the_start(self) -> bool:
        """Whether no epoch did better on val than the starting weights."""
        return not self.epochs[self.best_index]["epoch"]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str  # of the settings and the data: a run resumes only its own checkpoint
    modules: dict[str, nn.Module]
    optimizer: Optimizer

    def save(self, history: History) -> None:
        groups = {name: module.state_dict() for name, module in self.modules.items()}
        groups |= {str(index): state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        notes = {"fingerprint": self.fingerprint, "history": json.dumps(asdict(history))}
        write_atomically(self.path, save(tensors, notes))

    def restore(self) -> History:
        if not self.path.exists():
            return History()
        groups: dict[str, dict] = {}
        try:
            with safe_open(self.path, "pt") as file:
                notes = file.metadata()
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise CadError(f"{self.path}: the checkpoint is damaged; delete it to start again") from error
        if notes["fingerprint"] != self.fingerprint:
            raise CadError(f"{self.path} is from a run with other data or settings; delete it, or choose another -o")
        for name, module in self.modules.items():
            module.load_state_dict(groups.pop(name))
        state = {int(index): values for index, values in groups.items()}
        self.optimizer.load_state_dict({"state": state, "param_groups": self.optimizer.state_dict()["param_groups"]})
        return History(**json.loads(notes["history"]))
