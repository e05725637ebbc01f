"""Run the real ResNet-18 in PyTorch, and save what the last capstone compares with.

Needs torch, and the weights (see kitlib/course/resnet.py).
"""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

import kitlib as kl
from kitlib.course import resnet

LAYERS = ["conv1", "bn1", "maxpool", "layer1.0.conv1", "layer2.0.downsample.0", "layer3.1.bn2"]
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def pytorch_resnet(weights, picture, calls=None):
    """The logits for a picture of bytes. `calls` receives each layer's input and output."""
    w = {name: torch.from_numpy(array.copy()) for name, array in weights.items()}

    def noted(name, x, y):
        if calls is not None:
            calls[f"{name}.input"], calls[f"{name}.output"] = (
                t.permute(0, 2, 3, 1).contiguous().numpy() for t in (x, y)
            )
        return y

    def conv(name, x, stride=1):
        weight = w[f"{name}.weight"]
        return noted(name, x, F.conv2d(x, weight, None, stride, weight.shape[-1] // 2))

    def norm(name, x):
        parts = (w[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return noted(name, x, F.batch_norm(x, *parts))

    x = torch.from_numpy((np.float32(picture / 255) - MEAN) / DEVIATION).permute(2, 0, 1)[None]
    x = norm("bn1", conv("conv1", x, 2)).relu()
    x = noted("maxpool", x, F.max_pool2d(x, 3, 2, 1))
    for block in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in w else 1
        y = norm(f"{block}.bn1", conv(f"{block}.conv1", x, stride)).relu()
        y = norm(f"{block}.bn2", conv(f"{block}.conv2", y))
        if stride == 2:
            x = norm(f"{block}.downsample.1", conv(f"{block}.downsample.0", x, 2))
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])[0].numpy()


def recording(weights, picture):
    calls = {}
    pytorch_resnet(weights, picture[70:94, 90:118], calls)
    kept = {key: array for key, array in calls.items() if key.rpartition(".")[0] in LAYERS}
    return {"picture": picture, "logits": pytorch_resnet(weights, picture), **kept}


if __name__ == "__main__":
    photograph = np.rint(kl.load_image(size=(224, 224)) * 255).astype(np.uint8)
    path = Path(resnet.__file__).with_suffix(".npz")
    np.savez_compressed(path, **recording(resnet.load_weights(), photograph))
