"""From format 1 to format 2: models, and the public classes that hold them.

Format 1 left activations and scales to the code. The values here are those of its release, and
must not follow later changes to the models.
"""

import numpy as np

from sdv_bitshift import resbit
from sdv_bitshift.saving.plain import Plain


def _masked(old: Plain) -> Plain:
    mixture = {
        "kind": "mixture head",
        "n_components": 2,
        "centre_scale": 2.0,
        "weight_scale": 3.0,
        "weight_leak": 1 / 3,
        "least_log_sharpness": -4.0,
        "most_log_sharpness": 6.0,
    }
    corrections = {"kind": "corrections", "class_factors": old.pop("boosts"), "exclusions": []}
    corrections |= {"powers": np.ones(len(corrections["class_factors"])), "effects": []}
    # The network gains an input that tells it to impute, and does nothing with it.
    old["weights"]["embedding"] = np.pad(old["weights"]["embedding"], ((0, 1), (0, 0)))
    added = {"activation": "hardswish", "mixture": mixture, "corrections": corrections}
    return old | added | {"kind": "masked model"}


def _diffusion(old: Plain) -> Plain:
    timesteps = old.pop("timesteps")
    curve = np.cos((np.linspace(0, 1, timesteps + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    angles = np.outer(np.arange(timesteps), 10_000.0 ** -(np.arange(64) / 64))
    return old | {
        "activations": ["relu", "silu"],
        "waves": np.hstack([np.cos(angles), np.sin(angles)]),
        "betas": (1 - curve[1:] / curve[:-1]).clip(max=0.999),
        "limit": 5.1993375821928165,
        "label": None,
    }


def _scale(codec: Plain) -> Plain:
    """Learned from 200 quantiles, of which none lay on the very edge of a class."""
    below = np.append(0, codec["weights"].cumsum()) / codec["weights"].sum()
    edges = below[np.append(np.flatnonzero(np.diff(codec["class_of_piece"], prepend=-1)), -1)]
    ranks = np.linspace(0, 1, 200)
    classes = np.searchsorted(edges[1:-1], ranks)
    margins = 1e-6 * np.diff(edges)[classes]
    ranks = ranks.clip(edges[classes] + margins, edges[classes + 1] - margins)
    ends = np.column_stack([codec["lows"], codec["highs"]]).ravel()
    values = np.interp(ranks, below.repeat(2)[1:-1], ends)
    sizes, knee, centre, spread = np.abs(values[values != 0]), None, values.mean(), values.std()
    if not len(sizes) or not np.ptp(values):
        centre, spread = values[0], sizes.max(initial=0) or 1.0
    else:
        bend = float(np.quantile(sizes, 0.05, method="lower")) / 4
        bent = np.arcsinh(values / bend)
        if 0 < bent.std() * np.exp(np.log(np.hypot(values, bend)).mean()) < 0.99 * spread:
            knee, centre, spread = bend, bent.mean(), bent.std()
    return {"kind": "scale", "knee": knee, "centre": float(centre), "spread": float(spread)}


def _sgn(old: Plain) -> Plain:
    codecs = [f["codec"] for f in old["source"]["layout"]["fields"] if f["kind"] == "column"]
    scales = [_scale(codec) if codec["kind"] == "number codec" else None for codec in codecs]
    codes: list[np.ndarray | None] = [None] * len(codecs)
    for column, codec in enumerate(codecs):
        if codec["kind"] == "category codec":
            n_classes = codec["class_of_value"].max() + 1
            bits = resbit.encode(np.arange(n_classes), n_classes) - np.float32(0.5)
            is_hidden = column == old["label"] and len(codecs) > 1
            codes[column] = np.pad(bits[:, : 0 if is_hidden else None], ((0, 1), (0, 0)))
    if predictor := old.pop("labeller"):
        predictor |= {"kind": "label predictor", "activation": "hardswish"}
        predictor["scale"] = scales[old["label"]]
    inputs = {"kind": "autoencoder inputs", "scales": scales, "codes": codes}
    return old | {"inputs": inputs, "activation": "tanh", "predictor": predictor}


def _synthesizer(old: Plain) -> Plain:
    host = old["host"]
    if not host["_random_state_set"]:  # The stream used to start at the first sample.
        old["stream"] = np.random.default_rng(host["_sampling_seed"]).bit_generator.state
        host["_n_keys"] = 0
    if "_adaptation" in host:
        del host["_adaptation"], host["_source_parts"], host["_representative"]
        host["_domain"] = host["mixed_share"] = None
    host.setdefault("target", None)
    host |= {"public_columns": None, "_withheld_from_host": [], "_column_names": {}}
    host["_stand_ins"] = {"kind": "stand-ins", "names": [], "columns": [], "naming": []}
    return old | {"fakers": []}


MIGRATION = {
    "masked diffusion model": _masked,
    "gaussian diffusion model": _diffusion,
    "boosted trees": lambda old: old | {"depth": 4},
    "sgn model": _sgn,
    "synthesizer": _synthesizer,
    "image generator": lambda old: old | {"_activation": "silu"},
}
