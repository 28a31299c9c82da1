"""Python that lets a board's interpreter import the target worker's modules."""

from enginesmith.base import paths
from enginesmith.targets.worker import IMPORTER


def importing(*modules):
    return f"{IMPORTER % str(paths.PACKAGE)}\nfrom enginesmith_target.workers.target import {', '.join(modules)}\n"
