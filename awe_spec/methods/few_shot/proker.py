"""ProKeR (Bendou et al.): kernel ridge regression of what zero-shot leaves unexplained on the shots."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.errors import SpecError
from awe_spec.core.settings import Count
from awe_spec.methods import Features, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.given import Use
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import LOGITS_AT_ONCE
from awe_spec.models.preprocess import MILD

# The sharpness and the weight that its authors found on ImageNet, by the number of shots.
_FROM_IMAGENET = {1: (3.0, 0.05), 2: (2.6, 0.05), 4: (1.5, 0.05), 8: (1.66, 0.07), 16: (1.7, 0.1)}
_SHARPNESSES, _WEIGHTS = torch.linspace(0.5, 3, 20), torch.linspace(0.001, 1, 100)
_MAX_SAMPLES = 32_000  # the kernel matrix then takes 4 GB


@register("proker")
class ProKer(HasOfficialSetting):
    """Adds a kernel regression to zero-shot, with no training."""

    takes_joined_encoders = True

    views: Count = 10
    """Each is a sample of its own. Fewer are taken where there would be over 32,000 samples."""
    sharpness: PositiveFloat | None = None
    """The paper's beta. By default the value that its authors found on ImageNet for so many shots."""
    kernel_weight: PositiveFloat | None = None
    """The paper's lambda, with the same default."""

    def idle_settings(self) -> dict[str, str]:
        searched = ("sharpness", "kernel_weight") if self.official else ()
        return dict.fromkeys(searched, "`official` searches the validation split")

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        if size.images > _MAX_SAMPLES:
            raise SpecError(
                f"proker takes at most {_MAX_SAMPLES:,} shots in all, not {size.images:,}. Use fewer."
            )
        return {"shots": Features(centre=False, augmentation=MILD, views=self._views_of(size.images))}

    def _views_of(self, images: int) -> int:
        return max(1, min(self.views, _MAX_SAMPLES // max(1, images)))

    def fit(self, given: Given) -> Fitted:
        shots, views = given.shots, given.shots.views()
        samples = torch.cat([shots.features(view) for view in views])
        residuals = (
            F.one_hot(shots.labels.repeat(len(views)), len(given.classes)) - samples @ given.class_vectors.T
        )
        if self.official:
            sharpness, weight = _search(given, samples, residuals)
        else:
            usual = _FROM_IMAGENET[min(_FROM_IMAGENET, key=lambda k: abs(math.log(k / shots.k)))]
            sharpness, weight = self.sharpness or usual[0], self.kernel_weight or usual[1]
        system = _kernel(samples, samples, sharpness)
        system.diagonal().add_(weight)
        coefficients = weight * _solve(system, residuals)
        # The paper's logits are cosines. CLIP's scale changes no prediction, and makes them comparable.
        state = {
            "weight": given.zero_shot_head,
            "samples": samples,
            "coefficients": given.logit_scale * coefficients,
            "sharpness": torch.tensor(sharpness),
        }
        return Fitted(state, {"sharpness": sharpness, "kernel_weight": weight, "views": len(views)})

    def logits(self, state: State, images: Images) -> Tensor:
        features, samples = images.features(), state["samples"]
        parts = features.split(max(1, LOGITS_AT_ONCE // len(samples)))
        kernels = (_kernel(part, samples, float(state["sharpness"])) for part in parts)
        return features @ state["weight"].T + torch.cat([each @ state["coefficients"] for each in kernels])

    def work(self, size: Size) -> Work:
        samples, row = size.images * self._views_of(size.images), size.classes + size.cost.feature_width
        solves = 1e-9 * samples**2 * (samples / 3 + 2 * row) * (500 if self.official else 1)
        return Work(solves, 4 * samples * row, 2e-9 * samples * row)


def _kernel(features: Tensor, samples: Tensor, sharpness: float) -> Tensor:
    return (features @ samples.T).sub_(1).mul_(sharpness).exp_()


def _solve(system: Tensor, targets: Tensor) -> Tensor:
    """The symmetric `system` becomes its Cholesky factor. `cholesky_solve` would hold three copies."""
    factor = system.mT  # in LAPACK's layout
    torch.linalg.cholesky(factor, out=factor)
    halfway = torch.linalg.solve_triangular(factor, targets, upper=False)
    return torch.linalg.solve_triangular(factor.mT, halfway, upper=True).contiguous()


def _search(given: Given, samples: Tensor, residuals: Tensor) -> tuple[float, float]:
    """The first best pair on the validation split. One eigendecomposition serves every weight."""
    features, correct = given.val.features(), []
    cosines = features @ given.class_vectors.T
    for sharpness in _SHARPNESSES.tolist():
        values, vectors = torch.linalg.eigh(_kernel(samples, samples, sharpness))
        left, right = _kernel(features, samples, sharpness) @ vectors, vectors.T @ residuals
        for weight in _WEIGHTS.tolist():
            logits = cosines + left @ (right * (weight / (values.clamp(min=0) + weight))[:, None])
            correct.append((logits.argmax(-1) == given.val.labels).sum())
    row, column = divmod(int(torch.stack(correct).argmax()), len(_WEIGHTS))
    return float(_SHARPNESSES[row]), float(_WEIGHTS[column])
