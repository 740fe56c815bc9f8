"""Networks: activations, Taylor rules, layers, and the fields made from them."""

from pinnpoint.networks.activations import check_activation
from pinnpoint.networks.ansatz import Ansatz, Model, Probe
from pinnpoint.networks.network import Network, Trace

__all__ = ["Ansatz", "Model", "Network", "Probe", "Trace", "check_activation"]
