"""The options that choose devices, for every command that runs a model."""

import argparse

from seqlm.core import contexts


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("devices")
    group.add_argument(
        "--default-device",
        metavar="DEVICE",
        help="where layers that name no device run: cpu, cuda0, xla:N or a context "
        "(default: the device in THEANO_FLAGS, the first context, or cpu)",
    )
    group.add_argument(
        "--contexts",
        metavar="MAP",
        help="the devices that a model's context names stand for, such as "
        "'dev0->cuda0;dev1->cuda1' (default: the contexts in THEANO_FLAGS)",
    )


def default_device(arguments: argparse.Namespace) -> str | None:
    """Apply the device options, and give the device for layers that name none."""
    contexts.set_contexts(arguments.contexts)
    named = [] if arguments.contexts is None else [*contexts.contexts()]
    if arguments.default_device not in (None, contexts.CPU):
        named.append(arguments.default_device)
    if named:  # Aesara takes a second to import
        from seqlm.engine.devices import check_present

        check_present(*named)
    return arguments.default_device
