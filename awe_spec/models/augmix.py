"""AugMix (Hendrycks et al.) as TPT uses it: severity 1, and three chains of one to three operations."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

_CHAINS, _OPERATIONS = 3, 9


def augmix(pixels: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """A random mixture of a crop and three distorted copies of it, rounded to bytes."""
    # Only uniform numbers are drawn, since numpy may change how it draws from other distributions.
    own_share, weights = random.random(), -np.log1p(-random.random(_CHAINS))  # Dirichlet(1, 1, 1)
    mixed = own_share * pixels.astype(np.float32)
    for weight in weights / weights.sum():
        image = Image.fromarray(pixels)
        for _ in range(1 + int(3 * random.random())):
            kind, level, sign = random.random(3)
            image = distorted(image, int(_OPERATIONS * kind), 0.1 + 0.9 * level, 1 if sign < 0.5 else -1)
        mixed += np.float32((1 - own_share) * weight) * np.asarray(image)
    return np.asarray(mixed.round().clip(0, 255), np.uint8)


def distorted(image: Image.Image, kind: int, level: float, sign: int) -> Image.Image:
    """One of the nine operations, at a level from 0.1 to 1."""
    shear, shift = sign * 0.03 * level, sign * int(image.width * level / 30)
    match kind:
        case 0:
            return ImageOps.autocontrast(image)
        case 1:
            return ImageOps.equalize(image)
        case 2:
            return ImageOps.posterize(image, 4)
        case 3:
            return ImageOps.solarize(image, 256 - int(25.6 * level))
        case 4:
            return image.rotate(sign * int(3 * level), Image.Resampling.BILINEAR)
    matrix = [(1, shear, 0, 0, 1, 0), (1, 0, 0, shear, 1, 0), (1, 0, shift, 0, 1, 0), (1, 0, 0, 0, 1, shift)]
    return image.transform(image.size, Image.Transform.AFFINE, matrix[kind - 5], Image.Resampling.BILINEAR)
