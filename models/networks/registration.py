"""Making a user's `nn.Module` a network that configs can name."""

import inspect
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import create_model

from models.networks.settings import NETWORKS, NetworkConfig, Ports
from utils.errors import UserError
from utils.plugins import claim

if TYPE_CHECKING:
    from torch import nn


def add_network(name: str, network: "type[nn.Module]") -> None:
    """The constructor takes `Ports`. Its other arguments become keys of `model.network`."""
    claim(name, "A network", NETWORKS.get(name), network)
    hints = get_type_hints(network.__init__)
    fields: dict[str, Any] = {}
    for key, parameter in list(inspect.signature(network).parameters.items())[1:]:
        required = parameter.default is inspect.Parameter.empty
        if key not in hints and (required or parameter.default is None):
            raise UserError(f"The argument {key} of {network.__name__} needs a type annotation.")
        fields[key] = (
            hints.get(key, type(parameter.default)),
            ... if required else parameter.default,
        )

    class Base(NetworkConfig):
        def build(self, ports: Ports) -> "nn.Module":
            return network(ports, **{key: getattr(self, key) for key in fields})

    NETWORKS[name] = create_model(
        network.__name__, __base__=Base, __module__=network.__module__, **fields
    )
