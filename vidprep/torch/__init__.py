"""A PyTorch dataset over the reader. `import vidprep` alone never imports torch.

The names in `__all__` are public, and the submodules are internal.
"""

from vidprep.torch.collating import collate
from vidprep.torch.counters import Stats
from vidprep.torch.dataloader import Loader
from vidprep.torch.dataset import VideoDataset
from vidprep.torch.display import register_with_ipython
from vidprep.torch.loading import loader
from vidprep.torch.monitoring import Monitor, monitor
from vidprep.torch.normalizing import normalize
from vidprep.torch.processors import processor_inputs
from vidprep.torch.sampling import Segment

__all__ = [
    "Loader",
    "Monitor",
    "Segment",
    "Stats",
    "VideoDataset",
    "collate",
    "loader",
    "monitor",
    "normalize",
    "processor_inputs",
]

register_with_ipython()
