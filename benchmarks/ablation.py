"""Switch the statistical stages off one at a time: python benchmarks/ablation.py [PART ...]."""

import argparse
import pkgutil
from contextlib import ExitStack
from importlib import import_module
from unittest.mock import patch

import numpy as np
import stages
from _shared import print_table


def measured(study, replacements, n_seeds):
    """Return the study's figures, averaged over the seeds, with these replacements in force."""
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        runs = [study.measure(seed) for seed in range(n_seeds)]
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}


def lines(study, whole, n_seeds, only):
    yield "nothing", *whole.values()
    for stage, replacements in study.stages.items():
        if only in stage:
            yield stage, *measured(study, replacements, n_seeds).values()


if __name__ == "__main__":
    parts = [module.name for module in pkgutil.iter_modules(stages.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {parts}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="the stages whose name holds this text")
    args = parser.parse_args()
    for part in args.parts:
        for study in import_module(f"stages.{part}").STUDIES:
            print(f"\n### {study.title}")
            whole = measured(study, {}, args.seeds)
            print_table(["Without", *whole], lines(study, whole, args.seeds, args.only))
