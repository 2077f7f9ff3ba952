"""Deep conditional transformation models, on PyTorch."""

from trams.core.errors import needs_extra

with needs_extra("deep"):
    from trams.deep.cnn import CNN
    from trams.deep.dctm import DCTM
    from trams.deep.deepsurv import DeepSurv
    from trams.deep.heads import HEADS, Head
    from trams.deep.loss import NegativeLogLikelihood
    from trams.deep.mlp import MLP
    from trams.deep.pretrained import Pretrained

__all__ = ["CNN", "DCTM", "HEADS", "MLP", "DeepSurv", "Head", "NegativeLogLikelihood", "Pretrained"]
