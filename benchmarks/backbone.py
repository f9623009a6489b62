"""SGN for images, with a frozen, pretrained ResNet-18 under its encoder. It needs ``timm``."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from vision import as_tensor

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import Autoencoder, Loss, mixing_weights, pick_partners
from sdv_bitshift.sgn.networks import ImageAutoencoder

CPU = Hardware(torch.device("cpu"), torch.float32)
STEPS, BATCH_SIZE, LATENT_FEATURES = 1_500, 64, 192


@cache
def load_backbone() -> nn.Module:
    """Its first two stages. Later ones leave only one or two pixels of these small images."""
    import timm

    options = {"pretrained": True, "features_only": True, "out_indices": [2]}
    return timm.create_model("resnet18.a1_in1k", **options).eval()


class BackboneGenerator:
    """It has the loss, the decoder and the sizes of ``SGNImageGenerator``."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self._backbone = load_backbone()
        torch.manual_seed(0)
        self._rng, size = np.random.default_rng(0), labels.max() + 1 + LATENT_FEATURES
        pixels, features, classes = as_tensor(images), self._features(images), torch.tensor(labels)
        self._head = nn.Linear(features.shape[1], size)
        self._decoder = ImageAutoencoder.untrained(pixels.shape[1:], size, CPU, self._rng)
        network, loss = Autoencoder({}, "silu", CPU), Loss("neurspec", 0.2, 0.1)
        network.decode = self._decoder.decode
        optimizer = torch.optim.AdamW([*self._head.parameters(), *self._decoder.parameters()], 1e-3)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
        for batch in torch.randint(len(labels), (STEPS, BATCH_SIZE)):
            # The backbone is frozen, so its features are only computed once.
            network.encode = lambda _, own=features[batch]: self._head(own)
            optimizer.zero_grad()
            loss(
                network, pixels[batch], classes[batch], torch.rand(BATCH_SIZE, 1)
            ).mean().backward()
            optimizer.step()
            schedule.step()

    @torch.no_grad()
    def generate(
        self, images: np.ndarray, labels: np.ndarray, n_images: int
    ) -> tuple[np.ndarray, np.ndarray]:
        latents, parents = self._head(self._features(images)), np.arange(n_images) % len(labels)
        weights = torch.tensor(mixing_weights(n_images, self._rng), dtype=torch.float32)
        mixes = latents[parents].lerp(latents[pick_partners(labels, parents, self._rng)], weights)
        made = (self._decoder.decode(mixes).clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
        return made.numpy().reshape(n_images, *images.shape[1:]), labels[parents]

    @torch.no_grad()
    def _features(self, images: np.ndarray) -> Tensor:
        settings = self._backbone.pretrained_cfg
        mean, spread = (torch.tensor(settings[name])[:, None, None] for name in ("mean", "std"))
        chunks = ((as_tensor(images) - mean) / spread).split(256)
        features = torch.cat([self._backbone(chunk)[0].flatten(1) for chunk in chunks])
        return nn.functional.layer_norm(features, features.shape[1:]) / 4
