"""The options that choose devices, for every command that runs a model."""

import argparse


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("devices")
    group.add_argument("--default-device", metavar="DEVICE", help="where the model runs")


def default_device(arguments: argparse.Namespace) -> str | None:
    """Apply the device options, and give the device for layers that name none."""
    return arguments.default_device
