"""The SGN paper's image experiment: the new domain is the source, turned by 90 degrees."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from backbone import BackboneGenerator
from vision import as_tensor, convolutional, load, train

from sdv_bitshift import SGNImageGenerator

Images = tuple[np.ndarray, np.ndarray]


def pixel_mixup(images: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Images:
    partners = [rng.choice(np.flatnonzero(labels == label)) for label in labels]
    weights = rng.uniform(0.1, 0.5, (len(labels),) + (1,) * (images.ndim - 1))
    return (images * (1 - weights) + images[partners] * weights).astype(np.uint8), labels


def accuracy(parts: list[Images], test: Images, seed: int) -> float:
    torch.manual_seed(seed)
    images, labels = map(np.concatenate, zip(*parts, strict=True))
    inputs = as_tensor(images)
    model = train(
        convolutional(inputs.shape[1], labels.max() + 1), inputs, torch.tensor(labels), 400
    )
    return (model(as_tensor(test[0])).argmax(1).numpy() == test[1]).mean()


def fit(encoder: str, images: np.ndarray, labels: np.ndarray) -> Any:
    if encoder == "resnet18":
        return BackboneGenerator(images, labels)
    return SGNImageGenerator(encoder, random_state=0).fit(images, labels)


def main(folder: Path, encoders: list[str], sizes: list[int]) -> None:
    for name in ("mnist", "retinamnist"):
        images, labels = load(folder, name)
        source, few, test = np.split(
            np.arange(len(labels)), [len(labels) * 2 // 5, len(labels) * 3 // 4]
        )
        rotated = np.rot90(images, axes=(1, 2))
        generators = {own: fit(own, images[source], labels[source]) for own in encoders}
        for per_label in sizes:
            runs = []
            for seed in range(3):
                rng = np.random.default_rng(seed)
                chosen = pd.Series(rng.permutation(few))
                chosen = chosen.groupby(labels[chosen]).head(per_label).to_numpy()
                real = rotated[chosen], labels[chosen]
                added = {"none": [], "pixel mixup": [pixel_mixup(*real, rng)]}
                added |= {spec: [g.generate(*real, len(chosen))] for spec, g in generators.items()}
                truth = rotated[test], labels[test]
                runs.append(
                    {method: accuracy([real, *more], truth, seed) for method, more in added.items()}
                )
            print(
                name,
                per_label,
                pd.DataFrame(runs).agg(["mean", "std"]).round(3),
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds mnist.npz and retinamnist.npz")
    encoders = ["normspec", "neurspec", "resnet18"]
    parser.add_argument("--encoders", nargs="+", choices=encoders, default=encoders)
    parser.add_argument("--per-label", type=int, nargs="+", default=[20, 200])
    main(*vars(parser.parse_args()).values())
