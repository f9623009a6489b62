"""SGN for small images."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.nn.training import Schedule
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.sgn.core import SPECS, Loss, mixing_weights, pick_partners, train_autoencoder
from sdv_bitshift.sgn.networks import ImageAutoencoder
from sdv_bitshift.table.draws import repeat_by

_BATCH_SIZE = 64
_CHUNK_IMAGES = 256
"""Bounds the memory of the convolutions."""
_LATENT_FEATURES = 192


class SGNImageGenerator:
    """Fit on images of one domain, then mix the latents of a few images of another.

    Images are ``(n, height, width)`` or ``(n, height, width, channels)``: uint8, or floats from 0
    to 1. A fitted generator can be pickled, and holds no image.

    Args:
        spec: ``"neurspec"`` or ``"normspec"``, as in ``SGNSynthesizer``.
        eta: The weight of the similarity loss, from 0 to 1.
        length_jitter: The most that training changes a latent's length.
        latent_size: By default, 192 more than the number of labels.
        steps: Training steps, of 64 images each.
        verbose: Show progress.
        enable_gpu: Use a CUDA device if there is one.
        random_state: The seed of fitting and generating.

    Examples:
        >>> images = np.random.default_rng(0).integers(0, 256, (40, 8, 8), dtype=np.uint8)
        >>> labels = np.arange(40) % 2
        >>> generator = SGNImageGenerator(steps=5).fit(images, labels)
        >>> new_images, new_labels = generator.generate(np.rot90(images, axes=(1, 2)), labels, 100)
        >>> new_images.shape, new_images.dtype
        ((100, 8, 8), dtype('uint8'))
    """

    def __init__(
        self,
        spec: str = "neurspec",
        eta: float = 0.2,
        length_jitter: float = 0.1,
        latent_size: int | None = None,
        steps: int = 1_500,
        verbose: bool = False,
        enable_gpu: bool = True,
        random_state: int | None = None,
    ) -> None:
        if spec not in SPECS:
            raise ValueError(f"'spec' must be one of {SPECS}, not {spec!r}.")
        if not (0 <= eta <= 1 and length_jitter >= 0):
            raise ValueError("'eta' must be from 0 to 1, and 'length_jitter' at least 0.")
        if steps < 1 or (latent_size is not None and latent_size < 1):
            raise ValueError("'steps' and 'latent_size' must be at least 1.")
        self.spec, self.eta, self.length_jitter = spec, eta, length_jitter
        self.latent_size, self.steps, self.verbose = latent_size, steps, verbose
        self.enable_gpu, self.random_state = enable_gpu, random_state
        self._weights: Weights = {}
        self._activation = ""
        self._shape: tuple[int, ...] = ()
        self._rng = np.random.default_rng(random_state)

    def fit(self, images: ArrayLike, labels: ArrayLike) -> SGNImageGenerator:
        """Learn the latent space from source images."""
        pixels, classes, codes = _read(images, labels)
        rng, hardware = np.random.default_rng(self.random_state), self._hardware()
        latent_size = self.latent_size or len(classes) + _LATENT_FEATURES
        loss = Loss(self.spec, self.eta, self.length_jitter)
        schedule = Schedule(self.steps, 100, stop_early=True, weight_decay=0.01)
        with hardware.isolated(training=True):
            network = ImageAutoencoder.untrained(pixels.shape[1:], latent_size, hardware, rng)
            options = loss, schedule, _BATCH_SIZE, hardware, rng
            train_autoencoder(network, pixels, codes, *options, verbose=self.verbose)
        self._weights, self._shape, self._rng = network.weights(), pixels.shape[1:], rng
        self._activation = network.activation
        return self

    def generate(
        self, images: ArrayLike, labels: ArrayLike, num_images: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """New images like these representative ones, and their labels, in the same shares."""
        pixels, classes, codes = _read(images, labels)
        if not self._weights:
            raise ValueError("This generator has not been fitted. Call 'fit' first.")
        if pixels.shape[1:] != self._shape:
            raise ValueError(
                f"Expected (channels, height, width) of {self._shape}, got {pixels.shape[1:]}."
            )
        if lonely := classes[np.bincount(codes) < 2].tolist():
            raise ValueError(f"The labels {lonely} have one image each, and mixing needs two.")
        if num_images < 1:
            raise ValueError(f"'num_images' must be at least 1, not {num_images}.")
        parents = self._rng.permutation(repeat_by(np.ones(len(codes)), num_images, self._rng))
        partners, hardware = pick_partners(codes, parents, self._rng), self._hardware()
        weights = hardware.tensor(mixing_weights(num_images, self._rng), torch.float32)
        with hardware.isolated(training=False):
            network = ImageAutoencoder(self._weights, self._activation, self._shape, hardware)
            chunks = hardware.tensor(pixels).split(_CHUNK_IMAGES)
            latents = torch.cat([network.encode(chunk) for chunk in chunks])
            mixes = latents[parents].lerp(latents[partners], weights).split(_CHUNK_IMAGES)
            mixed = torch.cat([network.decode(chunk).cpu() for chunk in mixes]).clamp(0, 1).numpy()
        like = np.asarray(images)
        mixed = np.moveaxis(mixed, 1, -1).reshape(num_images, *like.shape[1:])
        mixed = (mixed * 255).round() if like.dtype == np.uint8 else mixed
        return mixed.astype(like.dtype), classes[codes[parents]]

    def __getstate__(self) -> dict[str, object]:
        return {"format_version": FORMAT_VERSION, **self.__dict__}

    def __setstate__(self, state: dict[str, object]) -> None:
        state = migrate(state, "image generator")
        self.__dict__.update(state)

    def _hardware(self) -> Hardware:
        return Hardware.choose(enable_gpu=self.enable_gpu)


def _read(images: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels ``(n, channels, height, width)`` from 0 to 1, the classes, and each image's."""
    pixels, names = np.asarray(images), np.asarray(labels)
    if pixels.ndim not in (3, 4) or not pixels.size or names.size != len(pixels):
        raise ValueError(
            "Expected images (n, height, width) or (n, height, width, channels) and n labels, "
            f"got {pixels.shape} and {names.shape}."
        )
    if pixels.dtype == np.uint8:
        pixels = pixels / np.float32(255)
    elif pixels.dtype.kind != "f" or not ((pixels >= 0) & (pixels <= 1)).all():
        raise ValueError("Images must be uint8, or floats from 0 to 1.")
    pixels = np.moveaxis(pixels.reshape(*pixels.shape[:3], -1), -1, 1)
    classes, codes = np.unique(names.ravel(), return_inverse=True)
    return np.ascontiguousarray(pixels, dtype=np.float32), classes, codes
