"""The encoders and decoders, for tables and for images."""

from typing import Self

import numpy as np
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.sgn.core import Autoencoder

# Small, since these networks only reconstruct, and train in seconds.
_WIDTH = 64
_CHANNELS = 32
_FIRST_BEND = 0.01
"""A latent direction that starts unused has no gradient, and two labels may then stay together."""


class TableAutoencoder(Autoencoder):
    """Each half is linear plus a bounded bend, so rows far outside the source pass through."""

    @classmethod
    def untrained(
        cls, n_features: int, latent_size: int, hardware: Hardware, rng: np.random.Generator
    ) -> Self:
        """It starts near a rotation into the latent space and back."""
        size = max(n_features, latent_size)
        rotation = np.linalg.qr(rng.normal(size=(size, min(n_features, latent_size))))[0]
        rotation = rotation if latent_size >= n_features else rotation.T
        weights: dict[str, np.ndarray] = {
            "encoder_line": rotation / 4,
            "decoder_line": rotation.T * 4,
        }
        for half, shape in (("encoder", rotation.shape), ("decoder", rotation.T.shape)):
            weights[f"{half}_in"] = rng.normal(0, shape[1] ** -0.5, (_WIDTH, shape[1]))
            weights[f"{half}_in_bias"] = rng.normal(0, 0.5, _WIDTH)
            weights[f"{half}_out"] = np.zeros((shape[0], _WIDTH))
            weights[f"{half}_out_bias"] = np.zeros(shape[0])
        weights["encoder_out"] = rng.normal(0, _FIRST_BEND, (latent_size, _WIDTH))
        return cls(weights, "tanh", hardware)

    def encode(self, rows: Tensor) -> Tensor:
        return self._half("encoder", rows)

    def decode(self, latents: Tensor) -> Tensor:
        return self._half("decoder", latents)

    def _half(self, half: str, inputs: Tensor) -> Tensor:
        def layer(name: str, values: Tensor) -> Tensor:
            return functional.linear(values, self.layers[name], self.layers.get(f"{name}_bias"))

        return layer(f"{half}_line", inputs) + layer(
            f"{half}_out", self.activate(layer(f"{half}_in", inputs))
        )


class ImageAutoencoder(Autoencoder):
    """Two strided convolutions and a linear map each way. Images are ``(n, channels, h, w)``."""

    def __init__(
        self, weights: Weights, activation: str, shape: tuple[int, ...], hardware: Hardware
    ) -> None:
        super().__init__(weights, activation, hardware)
        self._shape = shape

    @classmethod
    def untrained(
        cls, shape: tuple[int, ...], latent_size: int, hardware: Hardware, rng: np.random.Generator
    ) -> Self:
        n_coarse = _CHANNELS * int(np.prod(_coarse(shape)))
        shapes = {
            "down_1": (_CHANNELS // 2, shape[0], 3, 3),
            "down_2": (_CHANNELS, _CHANNELS // 2, 3, 3),
            "to_latent": (latent_size, n_coarse),
            "from_latent": (n_coarse, latent_size),
            "up_1": (2 * _CHANNELS, _CHANNELS, 3, 3),
            "up_2": (4 * shape[0], _CHANNELS // 2, 3, 3),
        }
        weights = {n: rng.normal(0, np.prod(s[1:]) ** -0.5, s) for n, s in shapes.items()}
        weights |= {f"{name}_bias": np.zeros(size[0]) for name, size in shapes.items()}
        return cls(weights, "silu", shape, hardware)

    def encode(self, images: Tensor) -> Tensor:
        for name in ("down_1", "down_2"):
            images = self.activate(functional.conv2d(images, *self._layer(name), 2, 1))
        return functional.linear(images.flatten(1), *self._layer("to_latent"))

    def decode(self, latents: Tensor) -> Tensor:
        images = functional.linear(latents, *self._layer("from_latent"))
        images = images.unflatten(1, (-1, *_coarse(self._shape)))
        for name in ("up_1", "up_2"):
            images = functional.conv2d(self.activate(images), *self._layer(name), 1, 1)
            images = functional.pixel_shuffle(images, 2)
        return images[:, :, : self._shape[1], : self._shape[2]]

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.layers[name], self.layers[f"{name}_bias"]


def _coarse(shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-shape[1] // 4), -(-shape[2] // 4)
