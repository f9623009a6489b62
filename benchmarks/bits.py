"""ResBit beside one-hot: in width, as a GAN's condition, and as classification labels."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib import pyplot
from torch import Tensor, nn
from vision import IMAGES, as_tensor, convolutional, load, train

from sdv_bitshift import resbit
from sdv_bitshift.nn import ResBitEmbedding, ResBitLoss

GAN_STEPS = 6_000


def widths(folder: Path) -> None:
    sizes = np.unique(np.geomspace(2, 1e6, 3_000).astype(int))
    binary = np.ceil(np.log2(sizes))
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    lines = {
        "One-hot": sizes,
        "ResBit": list(map(resbit.code_width, sizes)),
        "Plain binary": binary,
    }
    for label, line in lines.items():
        left.loglog(sizes, line, label=label, linewidth=1)
    left.set(xlabel="Categories", ylabel="Columns")
    left.legend()
    right.semilogx(sizes, 100 * (1 - sizes / 2**binary), "C2", linewidth=1)
    right.set(xlabel="Categories", ylabel="Binary patterns out of range, %")
    figure.savefig(IMAGES / "widths.png", dpi=100)


def gan(folder: Path) -> None:
    images, labels = load(folder, "mnist")
    digits, labels = as_tensor(images), torch.tensor(labels)
    judge = train(convolutional(1, 10), digits[:8_000], labels[:8_000], 1_000)
    print(
        "the judge's accuracy", (judge(digits[8_000:]).argmax(1) == labels[8_000:]).float().mean()
    )
    asked = torch.arange(2_000) % 10
    bits = ResBitEmbedding(10)(torch.arange(10))
    codes = {"One-hot": 4 * torch.eye(10)} | {f"ResBit ±{s}": s * (2 * bits - 1) for s in (2, 8)}
    for name, code in codes.items():
        for step, made in train_gan(digits.flatten(1), code[labels], code[asked]):
            agreement = (judge(made.view(-1, 1, 28, 28)).argmax(1) == asked).float().mean()
            print(f"{name}, {step} steps: the judge agrees on {agreement:.3f}", flush=True)


def train_gan(images: Tensor, conditions: Tensor, asked: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each network reads the condition beside its input. Yields an image for each of ``asked``."""
    torch.manual_seed(0)

    def network(n_in: int, n_out: int) -> nn.Module:
        hidden = nn.Linear(n_in + asked.shape[1], 256), nn.LeakyReLU(0.2)
        return nn.Sequential(*hidden, nn.Linear(256, 256), nn.LeakyReLU(0.2), nn.Linear(256, n_out))

    def generate(given: Tensor) -> Tensor:
        return generator(torch.cat([torch.randn(len(given), 16), given], 1)).sigmoid()

    def surprise(shown: Tensor, given: Tensor, verdict: int) -> Tensor:
        return nn.functional.softplus(-verdict * critic(torch.cat([shown, given], 1))).mean()

    generator, critic = network(16, 784), network(784, 1)
    adam = partial(torch.optim.Adam, lr=5e-4, betas=(0.5, 0.999), fused=True)
    of_generator, of_critic = adam(generator.parameters()), adam(critic.parameters())
    for step, batch in enumerate(torch.randint(len(images), (GAN_STEPS, 64)), start=1):
        given = conditions[batch]
        made = generate(given)
        of_critic.zero_grad()
        (surprise(images[batch], given, 1) + surprise(made.detach(), given, -1)).backward()
        of_critic.step()
        of_generator.zero_grad()
        surprise(made, given, 1).backward(inputs=list(generator.parameters()))
        of_generator.step()
        if step % 2_000 == 0:
            yield step, generate(asked).detach()


def classify(
    build: partial, inputs: Tensor, labels: Tensor, steps: list[int], batch_size: int
) -> None:
    n_classes, cut = int(labels.max()) + 1, len(labels) * 4 // 5
    bits = ResBitLoss(n_classes)
    heads = {
        "One-hot": (n_classes, nn.CrossEntropyLoss(), partial(torch.argmax, dim=1)),
        "ResBit": (bits.num_bits, bits, bits.decode),
    }
    for n_steps, (name, (n_outputs, loss, decode)) in zip(steps, heads.items(), strict=True):
        torch.manual_seed(0)
        model, start = build(n_outputs), time.perf_counter()
        train(model, inputs[:cut], labels[:cut], n_steps, loss, batch_size)
        seconds, size = time.perf_counter() - start, sum(p.numel() for p in model.parameters())
        accuracy = (decode(model(inputs[cut:])) == labels[cut:]).float().mean()
        print(
            f"{name}: {n_outputs} outputs, {size:,} weights, {seconds:.0f} s, {accuracy:.1%} right"
        )


def cifar(folder: Path) -> None:
    images, labels = load(folder, "cifar10")
    classify(partial(convolutional, 3), as_tensor(images), torch.tensor(labels), [1_000, 1_000], 64)


def many(folder: Path) -> None:
    """4,000 classes around random centres, numbered at random and then by where they lie."""

    def perceptron(n_outputs: int) -> nn.Module:
        hidden = nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(256, n_outputs))

    torch.manual_seed(0)
    centres, labels = torch.randn(4_000, 16), torch.arange(100_000) % 4_000
    noise = 0.2 * torch.randn(len(labels), 16)
    for order, placed in {"random": centres, "sorted": halved(centres)}.items():
        print(f"classes in {order} order")
        classify(partial(perceptron), placed[labels] + noise, labels, [1_000, 10_000], 256)


def halved(points: Tensor, axis: int = 0) -> Tensor:
    """The points, ordered so that each bit of an index is a cut along one axis."""
    if len(points) == 1:
        return points
    points, cut = points[points[:, axis].argsort()], 2 ** ((len(points) - 1).bit_length() - 1)
    return torch.cat([halved(points[:cut], axis + 1), halved(points[cut:], axis + 1)])


if __name__ == "__main__":
    experiments = {f.__name__: f for f in (widths, gan, cifar, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds mnist.npz and cifar10.npz")
    parser.add_argument("experiments", nargs="+", choices=experiments)
    arguments = parser.parse_args()
    for experiment in arguments.experiments:
        torch.manual_seed(0)
        experiments[experiment](arguments.folder)
