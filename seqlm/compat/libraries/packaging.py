"""The part of `pkg_resources`, which setuptools has dropped, that old packages use as they load."""

import re
from importlib import metadata, resources
from types import SimpleNamespace


def get_distribution(name: str) -> SimpleNamespace:
    found = metadata.distribution(name)
    location = str(found.locate_file(""))
    return SimpleNamespace(project_name=found.name, version=found.version, location=location)


def parse_version(version: str) -> tuple[int, ...]:
    """For comparing releases. What follows the numbers, such as "rc1", does not count."""
    numbers = re.split(r"[^\d.]", version)[0].split(".")
    return tuple(int(number or 0) for number in (*numbers, "", "", "")[:4])


def resource_filename(package: str, name: str) -> str:
    return str(resources.files(package) / name)


NAMES: dict[str, object] = {
    "DistributionNotFound": metadata.PackageNotFoundError,
    "get_distribution": get_distribution,
    "parse_version": parse_version,
    "require": lambda *names: [*map(get_distribution, names)],
    "resource_filename": resource_filename,
}
